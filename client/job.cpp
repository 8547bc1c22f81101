#include "client/job.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "client/requests.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::client {
namespace {

constexpr std::chrono::milliseconds kAtOnce{0};

void check_steps(std::span<const Step> steps) {
  if (steps.empty()) throw PolicyError("a pipeline needs at least one stage");
  for (const Step& step : steps) {
    const Command& command = step.command;
    check_command(command);
    if (steps.size() > 1 && command.terminal) throw PolicyError("a stage cannot have a terminal");
    if (&step != &steps.front() && (command.input || command.in.mode != Stdio::Mode::Null)) {
      throw PolicyError("only the first stage of a pipeline can be given a stdin");
    }
    if (&step != &steps.back() &&
        (command.out.mode != Stdio::Mode::Capture || command.err.mode == Stdio::Mode::Piped)) {
      throw PolicyError(
          "only the last stage of a pipeline can be given a stdout or a piped stderr");
    }
  }
}

void mark_timed_out(Outcome& outcome) {
  outcome.reason = ExitReason::Timeout;
  outcome.exit_code = -1;
  outcome.status = kStatusTimeout;
}

// As in a shell, the last stage gives the status. A failure of ours counts wherever it happened.
Result join_stages(std::vector<Result> stages) {
  if (stages.size() == 1) return std::move(stages.front());
  Result whole{static_cast<const Outcome&>(stages.back()), std::move(stages.back().out)};
  whole.out_truncated = stages.back().out_truncated;
  whole.warnings.clear();
  for (const Result& stage : stages) {
    whole.stages.push_back(static_cast<const Outcome&>(stage));
    whole.err += stage.err;
    whole.warnings.insert(whole.warnings.end(), stage.warnings.begin(), stage.warnings.end());
    whole.err_truncated = whole.err_truncated || stage.err_truncated;
    if (stage.reason == ExitReason::Timeout) mark_timed_out(whole);
    if (&stage == &stages.back()) break;
    if (whole.error.empty()) whole.error = stage.error;
    whole.wall = std::max(whole.wall, stage.wall);
    whole.cpu += stage.cpu;
    whole.peak_memory_bytes += stage.peak_memory_bytes;
    whole.denials.insert(whole.denials.end(), stage.denials.begin(), stage.denials.end());
  }
  return whole;
}

}  // namespace

std::unique_ptr<Job> Job::submit(std::span<const Step> steps, Wiring wiring) {
  check_steps(steps);
  constexpr size_t kMostGathered = protocol::SpawnRequest::kMostPipes + 1;
  if (wiring == Wiring::Gather && steps.size() > kMostGathered + 1) {
    throw PolicyError(cat("a command can gather the output of ", kMostGathered, " others at most"));
  }
  auto job = std::make_unique<Job>();
  std::vector<Site::Opening> openings;
  for (const Step& step : steps) openings.push_back(step.site.open_channel());
  // No stage may run if the policy of another is refused.
  for (const auto& [channel, created] : openings) {
    if (created && steps.size() > 1) channel->answer(created);
  }
  std::vector<Fd> outputs;  // that nobody reads yet
  for (size_t at = 0; at < steps.size(); ++at) {
    const bool is_last = at + 1 == steps.size();
    std::vector<Fd> inputs;
    if (is_last || wiring == Wiring::Chain) inputs.swap(outputs);
    outputs.push_back(
        job->add(steps[at], std::move(openings[at].channel), std::move(inputs), !is_last));
  }
  if (job->terminal_) job->await_start({});
  return job;
}

std::unique_ptr<Job> Job::submit(const Step& step, std::unique_ptr<Channel> channel) {
  auto job = std::make_unique<Job>();
  job->add(step, std::move(channel), {}, /*feeds_next=*/false);
  return job;
}

// The last of `inputs` is its stdin. Returns its output, if that is for another step.
Fd Job::add(const Step& step, std::unique_ptr<Channel> channel, std::vector<Fd> inputs,
            bool feeds_next) {
  Fd upstream;
  if (!inputs.empty()) {
    upstream = std::move(inputs.back());
    inputs.pop_back();
  }
  PreparedSpawn spawn = prepare_spawn(step.command, std::move(upstream), feeds_next);
  spawn.request.pipes = inputs.size();
  std::ranges::move(inputs, std::back_inserter(spawn.theirs));
  spawn.request.main = !step.site.lasting();
  std::vector<int> fds(spawn.theirs.size());
  std::ranges::transform(spawn.theirs, fds.begin(), &Fd::get);
  started_ = channel->post(std::move(spawn.request), fds);
  channels_.push_back(std::move(channel));
  terminal_ = step.command.terminal.has_value();
  terminal_limit_ = step.command.capture_limit;

  auto& [in, out, err] = spawn.ours;
  Fd output = feeds_next ? std::exchange(out, {}) : Fd();
  if (in) inlet_.open(std::move(in));
  if (out) outlets_[0].open(std::move(out), step.command.capture_limit);
  if (err) outlets_[1].open(std::move(err), step.command.capture_limit);
  return output;
}

Job::~Job() {
  if (channels_.empty() || !last().ours() || kept_) return;
  try {
    if (running()) request_end(kAtOnce, false);
    wait({}, {});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): hanging up ends it too
  }
}

bool Job::has_started() {
  return !started_ || last().has_answer(started_);
}

void Job::await_start(const std::stop_token& stop) {
  if (started_) {
    auto started = last().answer(std::exchange(started_, {}), stop);
    if (started && terminal_) open_terminal(std::move(started->fds));
  }
  if (stop.stop_requested()) cancel();
}

void Job::open_terminal(std::vector<Fd> fds) {
  // A program that could not be executed gets none, and reads as a terminal that has closed.
  if (fds.size() < 2) {
    fds.clear();
    fds.push_back(lift(make_pipe().read));
    fds.push_back(lift(make_pipe().write));
  }
  outlets_[0].open(std::move(fds[0]), terminal_limit_);
  inlet_.open(std::move(fds[1]));
}

bool Job::running() const {
  return std::ranges::any_of(
      channels_, [](const auto& channel) { return !channel->settled() && !channel->ended(); });
}

Result Job::gather() {
  std::vector<Result> stages;
  for (const auto& channel : channels_) {
    Result& stage = stages.emplace_back(channel->take_result());
    if (timed_out_ && stage.reason == ExitReason::Killed) mark_timed_out(stage);
  }
  Result result = join_stages(std::move(stages));
  result.out_truncated = result.out_truncated || outlets_[0].truncated();
  result.err_truncated = result.err_truncated || outlets_[1].truncated();
  return result;
}

// Either gives the result, or fills `watches` with what to wait for.
const Result* Job::advance(Watches& watches) {
  std::exception_ptr failure;
  for (const auto& channel : channels_) {
    if (!channel->settled()) channel->watch(watches);
    if (!failure) failure = channel->failure();
  }
  if (!terminal_) inlet_.close();

  std::unique_lock lock(mutex_);
  if (watches.empty()) {
    if (poller_.in_use()) poller_.assign(all_watches());
    if (failure) std::rethrow_exception(failure);
    return result_ ? &*result_ : &result_.emplace(gather());
  }
  for (Outlet& stream : outlets_) {
    stream.drain();
    stream.watch(watches);
  }
  if (poller_.in_use()) poller_.assign(watches);
  if (failure && !ending_) {
    lock.unlock();
    request_end(kAtOnce, false);
  }
  return nullptr;
}

const Result* Job::poll() {
  Watches watches;
  return advance(watches);
}

const Result& Job::wait(Duration timeout, const std::stop_token& stop) {
  Deadline deadline(timeout);
  for (;;) {
    Watches watches;
    const Result* result = advance(watches);
    if (stop.stop_requested()) cancel();
    if (result != nullptr) return *result;
    if (deadline.passed()) {
      request_end({}, true);
      deadline = Deadline();
    } else {
      await(std::move(watches), deadline, stop);
    }
  }
}

void Job::cancel() {
  request_end({}, false);
  for (Watches watches; advance(watches) == nullptr; watches.clear()) await(watches);
  throw Cancelled();
}

void Job::request_end(Duration grace, bool timed_out) {
  {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(ending_, true)) timed_out_ = timed_out;
  }
  for (const auto& channel : channels_) {
    // A fresh sandbox leaves nothing behind when its command has ended.
    const bool over =
        channel->settled() && (channel->supervisor() != nullptr || channel->failure());
    if (!over) channel->post(protocol::request::Terminate{grace});
  }
  const std::scoped_lock lock(mutex_);
  if (poller_.in_use()) poller_.assign(all_watches());
}

Watches Job::all_watches() {
  Watches watches;
  for (const auto& channel : channels_) channel->watch(watches);
  for (Outlet& stream : outlets_) stream.watch(watches);
  return watches;
}

int Job::fd() {
  const std::scoped_lock lock(mutex_);
  // Once it is in use, `advance` keeps the stages that have ended out of it.
  return poller_.in_use() ? poller_.fd() : poller_.assign(all_watches());
}

void Job::tell(const protocol::Request& request, std::span<const int> fds) {
  for (const auto& channel : channels_) {
    if (channel->settled() && channel->supervisor() != nullptr) continue;
    const Channel::Ticket ticket = channel->post(request, fds);
    try {
      // The first release answers in order, and a termination takes as long as its grace.
      if (!channel->terminating()) channel->answer(ticket);
    } catch (const Error&) {
      if (!channel->ended()) throw;
    }
  }
}

void Job::keep() {
  if (std::ranges::any_of(channels_, &Channel::supervisor)) {
    throw PolicyError("a fresh sandbox ends with its handle; use Sandbox::start to keep a command");
  }
  tell(protocol::request::Keep{});
  const std::scoped_lock lock(mutex_);
  kept_ = true;
}

size_t Job::write(std::string_view data, const Deadline& deadline) {
  const std::shared_ptr<Fd> input = inlet_.share();
  for (size_t done = 0;;) {
    // A terminal goes on taking input that nobody will read.
    if (terminal_ && !running()) fail("write to the command", EPIPE);
    done += write_some(input->get(), data.substr(done));
    if (done == data.size()) return done;
    // The command may be stuck on its output, if only the echo of this.
    Watches watches{{input->get(), POLLOUT, 0}};
    if (terminal_) last().watch(watches);
    for (Outlet& stream : outlets_) {
      stream.drain();
      stream.watch(watches);
    }
    if (deadline.passed()) return done;
    await(std::move(watches), deadline);
  }
}

Outlet& Job::outlet(StreamId stream) {
  if (stream == StreamId::In) throw PolicyError("stdin cannot be read");
  return outlets_.at(stream == StreamId::Out ? 0 : 1);
}

Fd Job::take(StreamId stream) {
  if (stream == StreamId::In) return inlet_.take();
  const std::scoped_lock lock(mutex_);
  Fd taken = outlet(stream).take();
  if (poller_.in_use()) poller_.assign(all_watches());
  return taken;
}

}  // namespace sandlock::client
