// A traced thread at a system call.
#pragma once

#include <sys/types.h>

#include <functional>

#include "explain/path_use.hpp"

namespace sandlock::learn {

class Tracee final : public explain::Caller {
 public:
  explicit Tracee(pid_t thread) : thread_(thread) {}

  [[nodiscard]] bool read(std::uint64_t address, std::span<char> into) const override;
  [[nodiscard]] std::optional<std::string> read_path(std::uint64_t address) const override;
  [[nodiscard]] Fd resolve(int folder, const std::string& path, bool follow) const override;

  template <class Record>
  [[nodiscard]] std::optional<Record> read_record(std::uint64_t address) const {
    Record record{};
    if (!read(address, {reinterpret_cast<char*>(&record), sizeof record})) return std::nullopt;
    return record;
  }
  void write_byte(std::uint64_t address, char byte) const;
  [[nodiscard]] int descriptor(size_t index) const { return static_cast<int>(arguments.at(index)); }
  // The name under /proc of one of its descriptors.
  [[nodiscard]] std::string link_to(int fd) const;

 private:
  pid_t thread_;
};

// What to do with a call's result, which is a negated errno on failure. Empty if it is not wanted.
using Completion = std::function<void(const Tracee&, std::int64_t result)>;

}  // namespace sandlock::learn
