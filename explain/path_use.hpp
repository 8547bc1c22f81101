// From a system call that takes paths to the rights that it needs. --explain and `learn` share it.
// The caller can change what is read here, so the result may inform but never decide.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "rules/rules.hpp"

namespace sandlock::explain {

// A thread that waits at the start of a system call.
class Caller {
 public:
  Caller() = default;
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  virtual ~Caller() = default;

  [[nodiscard]] virtual bool read(std::uint64_t address, std::span<char> into) const = 0;
  [[nodiscard]] virtual std::optional<std::string> read_path(std::uint64_t address) const = 0;
  // An O_PATH descriptor for what the thread would reach; for `folder` itself if `path` is empty.
  // Empty, with errno set, on failure.
  [[nodiscard]] virtual Fd resolve(int folder, const std::string& path, bool follow) const = 0;

  long number = 0;
  std::array<std::uint64_t, 6> arguments{};
};

using rules::Operation;

std::string_view operation_name(Operation operation);

struct PathUse {
  Operation operation = Operation::Read;
  std::string target;  // absolute and free of links
  std::string holder;  // what a grant must cover: the target, or the folder whose entries change
  Fd handle;           // on the holder
  int mode = 0;        // what access(2) must permit on the holder

  [[nodiscard]] bool writes() const { return operation >= Operation::Write; }
};

// Asks the rules, with the one fact that they may need of the file: whether it is public.
rules::Decision decide_path(const rules::Rules& rules, const std::string& path,
                            Operation operation);

// Empty if the call needs no right, or will fail whatever the grants: its file is missing, say.
std::vector<PathUse> decode_path_call(const Caller& caller);

// For stat and its kin: the file, as if it were read.
std::optional<PathUse> decode_lookup(const Caller& caller);

// For the calls that decode_path_call leaves to others.
std::optional<PathUse> use_of_file(Operation operation, Fd handle);
std::optional<PathUse> use_of_new_name(const Caller& caller, int folder, const std::string& path);

}  // namespace sandlock::explain
