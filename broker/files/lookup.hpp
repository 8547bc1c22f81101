// Following a path as the caller would, into descriptors that no later change can swap.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "broker/core/context.hpp"
#include "broker/files/found.hpp"

namespace sandlock::broker {

// What to make of a path's last name.
enum class Last : std::uint8_t {
  Follow,  // these two must exist
  Keep,    // a link is the result itself
  Create,  // these two need not, and give the folder too
  Entry,   // a link is the result itself
};

class Lookup {
 public:
  // Called before a name in a cache is looked at, with its path and the folder that will hold it.
  using Filler = std::function<void(const std::string&, int)>;

  Lookup(const Context& context, Filler fill);

  // Throws CallError.
  [[nodiscard]] Found find(const Call& call, int folder, const std::string& path, Last last) const;
  // Whether the kernel, given the same path, would miss what was found.
  [[nodiscard]] static bool kernel_misses(const Call& call, int folder, const std::string& path,
                                          const Found& found);

 private:
  class Walk;

  const Context& context_;
  Filler fill_;
  Fd root_;
};

// Where a call has its path: the argument with the folder to start from, if any, and the path's.
struct PathArguments {
  int folder = -1;
  size_t path = 0;

  [[nodiscard]] int folder_of(const Call& call) const {
    return folder < 0 ? AT_FDCWD : call.int_argument(folder);
  }
  [[nodiscard]] std::string path_of(const Call& call) const {
    return call.read_string(call.argument(path));
  }
};

}  // namespace sandlock::broker
