// The filter of one of our own helpers: what it does not list fails with ENOSYS.
#pragma once

#include <seccomp.h>

#include <initializer_list>
#include <memory>
#include <string_view>

namespace sandlock::confine {

// Each throws.
class AllowList {
 public:
  // With memory that cannot be executed, clocks, signal masks, and descriptors that are open.
  AllowList();

  // Names that this architecture lacks are passed over.
  void allow(std::string_view names, std::initializer_list<scmp_arg_cmp> only_if = {});
  void enforce() const;

 private:
  std::unique_ptr<void, decltype(&seccomp_release)> filter_;
};

// Leaves the process `bytes` of data, unless a sanitizer's shadow memory would count.
void limit_memory(size_t bytes);

}  // namespace sandlock::confine
