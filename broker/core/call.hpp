// One system call that the filter has handed to the broker.
#pragma once

#include <linux/seccomp.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/fd.hpp"
#include "broker/core/oversight.hpp"
#include "rules/rules.hpp"

namespace sandlock::broker {

// Thrown by anything that handles a call, to fail it with an errno value.
struct CallError {
  int error;
};

// Thrown when a call must wait for somebody's answer. It is then handled again from the start.
struct MustWait {
  Question::Key key;
  rules::Remedy remedy;
  Questions::Ticket ticket;
};

// Returns `result`, or throws errno as a CallError.
template <class Result>
Result checked(Result result) {
  if (result < 0) throw CallError{errno};
  return result;
}

// The same for a descriptor. It also throws when few are left, because the supervisor needs some to
// enforce the timeout and the limits.
Fd checked_fd(Fd fd);

struct Verdict {
  enum class Kind : std::uint8_t { Return, Proceed, Answered };
  Kind kind = Kind::Return;
  std::int64_t result = 0;  // as the kernel gives it: a negative errno value on failure

  static Verdict value(std::int64_t result) { return {Kind::Return, result}; }
  static Verdict error(int error) { return {Kind::Return, -error}; }
  // The kernel runs the call. Safe only if nothing that the workload can change decided it.
  static Verdict proceed() { return {Kind::Proceed}; }
  // It has been answered, or another thread will answer it.
  static Verdict answered() { return {Kind::Answered}; }
};

class Call;

// What all of a sandbox's calls have in common.
struct CallSource {
  Fd listener;
  std::shared_ptr<Oversight> oversight;
  bool takes_fds = false;   // pidfd_getfd works
  bool own_mounts = false;  // paths mean something else inside
  bool own_pids = false;    // and so do pids
  // Takes the kernel's place in Call::resolve, if it is set.
  std::function<Fd(const Call&, int, const std::string&, bool)> resolve;
};

// Everything here reads the caller's state at most once, into a copy. Failures throw CallError.
class Call {
 public:
  Call(std::shared_ptr<const CallSource> source, const seccomp_notif& notice)
      : source_(std::move(source)), rules_(source_->oversight->rules()), notice_(notice) {}

  [[nodiscard]] const CallSource& source() const { return *source_; }
  // As they stood when the call arrived.
  [[nodiscard]] const rules::Rules& rules() const { return *rules_; }
  [[nodiscard]] int number() const { return notice_.data.nr; }
  [[nodiscard]] std::uint64_t argument(size_t at) const { return notice_.data.args[at]; }
  [[nodiscard]] int int_argument(size_t at) const { return static_cast<int>(argument(at)); }
  // Where the caller goes on afterwards.
  [[nodiscard]] std::uint64_t next_instruction() const { return notice_.data.instruction_pointer; }
  [[nodiscard]] pid_t thread() const { return static_cast<pid_t>(notice_.pid); }
  [[nodiscard]] pid_t process() const;
  // The caller's executable, or "?".
  [[nodiscard]] std::string program() const;
  [[nodiscard]] std::string status() const;
  [[nodiscard]] Actor actor() const;
  [[nodiscard]] EventLog& events() const { return source_->oversight->events; }
  [[nodiscard]] mode_t file_mask() const;

  void read(std::uint64_t address, void* to, size_t size) const;
  template <class Value>
  [[nodiscard]] Value read(std::uint64_t address) const {
    Value value{};
    read(address, &value, sizeof value);
    return value;
  }
  [[nodiscard]] std::string read_bytes(std::uint64_t address, size_t size) const;
  // Up to a NUL, which must come within PATH_MAX bytes.
  [[nodiscard]] std::string read_string(std::uint64_t address) const;
  void write(std::uint64_t address, const void* from, size_t size) const;

  // An O_PATH descriptor for the file behind one of the caller's descriptors, or AT_FDCWD.
  [[nodiscard]] Fd file_of(int fd) const;
  // The caller's very descriptor. Needs `takes_fds`.
  [[nodiscard]] Fd take_fd(int fd) const;
  // An O_PATH descriptor for `path` as the caller would resolve it from `folder`.
  [[nodiscard]] Fd resolve(int folder, std::string path, bool follow = true) const;
  // The same, with no regard to the private places that the broker gives.
  [[nodiscard]] Fd resolve_as_kernel(int folder, std::string path, bool follow = true) const;
  // `path` made absolute in the caller's view, with its links left alone.
  [[nodiscard]] std::string absolute(int folder, const std::string& path) const;

  // Notes a refusal that the kernel will make, or makes one. Nothing else records a call's denial.
  void record(std::string_view operation, std::string target,
              const rules::Decision& decision) const;
  void record(Denial denial) const;
  [[nodiscard]] bool was_recorded() const { return was_recorded_; }
  [[noreturn]] void refuse(std::string_view operation, std::string target,
                           const rules::Decision& decision, int error) const;

  // Before a refusal: whether somebody has said yes to this very thing. May throw MustWait.
  [[nodiscard]] bool is_excused(std::string_view operation, const std::string& target,
                                const rules::Decision& decision) const;
  // Returns if it is excused, and else refuses.
  void require_excuse(std::string_view operation, std::string target,
                      const rules::Decision& decision, int error) const;
  [[nodiscard]] bool was_excused() const { return was_excused_; }
  // The same call, to be handled again by today's rules.
  [[nodiscard]] Call renewed() const;
  void refuse_questions() { may_ask_ = false; }
  void note_answer(const MustWait& wait, Answer answer);

  // False once the caller has gone. After that its pid may be a stranger's.
  [[nodiscard]] bool waiting() const;
  void answer(const Verdict& verdict) const;
  // Puts a copy of `fd` among the caller's descriptors, and returns its number there.
  [[nodiscard]] int give_fd(int fd, bool close_on_exec) const;

 private:
  [[nodiscard]] std::string proc(std::string_view entry) const;
  // A folder or file to start from, and the path that is left to follow.
  struct Start {
    Fd file;
    std::string rest;
  };
  [[nodiscard]] std::optional<std::string> below_own_proc(std::string path) const;
  [[nodiscard]] std::optional<Start> through_magic_link(const std::string& path, bool follow) const;
  ssize_t transfer(std::uint64_t address, void* ours, size_t size, bool writing) const;

  std::shared_ptr<const CallSource> source_;
  std::shared_ptr<const rules::Rules> rules_;
  seccomp_notif notice_;
  std::map<Question::Key, bool> answers_;
  std::vector<rules::Remedy> added_;  // for this call, so that none is asked for twice
  bool may_ask_ = true;
  mutable bool was_excused_ = false;
  mutable bool was_recorded_ = false;
};

// Where one of our descriptors is, as a path in the view that it was opened in.
std::string path_of(int fd);

}  // namespace sandlock::broker
