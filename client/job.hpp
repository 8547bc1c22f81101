// A command or a pipeline, from its request to its Result.
#pragma once

#include <array>
#include <functional>

#include "client/channel.hpp"
#include "client/site.hpp"
#include "client/streams.hpp"

namespace sandlock::client {

struct Step {
  const Site& site;
  const Command& command;
};

// Where the output of each step but the last goes.
enum class Wiring : std::uint8_t {
  Chain,   // to the stdin of the next
  Gather,  // to the last: as its descriptors 3 and up, and from the last of them as its stdin
};

class Job {
 public:
  // Checks every step before it starts the first.
  static std::unique_ptr<Job> submit(std::span<const Step> steps, Wiring wiring = Wiring::Chain);
  // One command, which has been checked, on a channel that is open already.
  static std::unique_ptr<Job> submit(const Step& step, std::unique_ptr<Channel> channel);

  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  // Whether `await_start` would not wait.
  bool has_started();
  // A terminal has no streams before this.
  void await_start(const std::stop_token& stop);
  [[nodiscard]] bool running() const;

  const Result* poll();
  const Result& wait(Duration timeout, const std::stop_token& stop);
  void request_end(Duration grace, bool timed_out);
  int fd();

  // Sends a request for each command. That one has ended meanwhile is no error.
  void tell(const protocol::Request& request, std::span<const int> fds = {});
  void keep();
  [[nodiscard]] Channel& last() const { return *channels_.back(); }

  size_t write(std::string_view data, const Deadline& deadline);
  Inlet& inlet() { return inlet_; }
  Outlet& outlet(StreamId stream);
  Fd take(StreamId stream);

 private:
  Fd add(const Step& step, std::unique_ptr<Channel> channel, std::vector<Fd> inputs,
         bool feeds_next);
  void open_terminal(std::vector<Fd> fds);
  const Result* advance(Watches& watches);
  Watches all_watches();
  Result gather();
  [[noreturn]] void cancel();

  std::vector<std::unique_ptr<Channel>> channels_;
  Channel::Ticket started_;
  bool terminal_ = false;
  std::uint64_t terminal_limit_ = 0;
  Inlet inlet_;
  std::array<Outlet, 2> outlets_;

  std::mutex mutex_;
  bool ending_ = false;
  bool timed_out_ = false;
  bool kept_ = false;
  std::optional<Result> result_;
  Poller poller_;
};

}  // namespace sandlock::client
