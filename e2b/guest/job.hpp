// A command that a client has started. It runs whether or not anybody follows it.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

#include "e2b/guest/history.hpp"
#include "e2b/guest/output.hpp"
#include "sandlock/process.hpp"

namespace sandlock::e2b {

// Where a call takes a `client`, it gives up with Hangup when that fires.
class Job : public std::enable_shared_from_this<Job> {
 public:
  struct Label {
    pid_t pid;  // as the sandbox sees it
    std::string tag;
    std::string config;  // its ProcessConfig
    bool terminal;
  };

  Job(Process process, Label label);

  // Starts the thread that collects its output and its end.
  void collect(std::shared_ptr<History> history);

  [[nodiscard]] const Label& label() const { return label_; }
  Output& output() { return output_; }
  // kNever while it runs.
  [[nodiscard]] Deadline ended_at() const { return ended_at_; }

  // Returns once all of it is written.
  void write(std::string_view bytes, pollfd client);
  void close_input(pollfd client);
  void resize(TerminalSize size);
  void signal_group(int number);
  // Returns once its whole tree is gone.
  void kill(pollfd client);

 private:
  // Let go at the end, so that a result that is kept holds no descriptor.
  struct Running {
    Process process;
    Bell ended;
    std::optional<Failure> unkillable;  // why its end could not be seen to; under running_mutex_
  };

  // Throws a Failure once it has ended.
  std::shared_ptr<Running> running();
  size_t read_once(size_t index);
  const Result& read_until_exit(Process& process);
  void read_rest(Deadline deadline);
  Ending follow(Process& process);

  Label label_;
  Output output_;
  std::timed_mutex input_mutex_;
  Descriptor input_;
  std::array<Descriptor, 2> outputs_;  // only the collecting thread touches them
  std::mutex running_mutex_;
  std::shared_ptr<Running> running_;
  std::atomic<bool> killed_ = false;
  std::atomic<Deadline> ended_at_ = kNever;
};

}  // namespace sandlock::e2b
