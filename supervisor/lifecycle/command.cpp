#include "supervisor/lifecycle/command.hpp"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "explain/exec_failure.hpp"
#include "supervisor/lifecycle/audit.hpp"
#include "supervisor/lifecycle/sandbox.hpp"
#include "supervisor/lifecycle/status.hpp"
#include "supervisor/loop/log.hpp"

namespace sandlock::supervisor {

using confine::Report;
using confine::SessionKind;

namespace {

// Whether no grant covers a command's executable, and yet nothing forbids one.
bool needs_own_rule(const plan::Plan& plan, const std::string& file) {
  const rules::PathAccess access{
      .path = file, .operation = rules::Operation::Execute, .is_public = true};
  return !plan.rules->decide(access).allowed() && !plan.privacy.conceals(file);
}

}  // namespace

Command::Command(Sandbox& sandbox, PreparedCommand prepared, std::vector<Fd> fds, pid_t caller)
    : sandbox_(sandbox),
      request_(prepared.request),
      argv_(prepared.argv),
      cwd_(prepared.cwd),
      streams_(sandbox),
      first_denials_(sandbox.denials().mark()),
      deadline_(sandbox.loop()),
      slow_launch_(sandbox.loop()),
      teardown_(
          sandbox.loop(), [this] { return lister(); },
          [this](ProcessList survivors) { give_up(std::move(survivors)); }) {
  const std::vector<Fd> pipes = take_pipes(request_, fds);
  const std::array<Fd, 3> streams = streams_.open(request_, std::move(fds));
  for (const Fd& stream : streams) {
    sandbox.require_harmless_stream(stream.get());
    sandbox.limits().exempt(stream.get());
  }
  const SessionKind session = choose_session(caller);
  if (sandbox.policy().ask && !request_.tty) {
    const Fd lent = loan_ ? open_path("/dev/tty", O_RDONLY | O_NONBLOCK) : Fd();
    for (const int fd : {streams[0].get(), streams[1].get(), streams[2].get(), lent.get()}) {
      if (const auto device = terminal_device(fd)) devices_.push_back(*device);
    }
  }
  // Init waits while a child of its own is between fork and exec, so it can park one only for the
  // moment that it takes to hand over the terminal. Only a keeper tells whose CPU time is whose.
  direct_ = request_.main && !request_.parked && !max_cpu_time() && !sandbox.init().launched_any();

  plan::Belongings& belongings = prepared.belongings;
  const std::optional<std::string>& file = belongings.program.file;
  if (request_.grant_program && file && needs_own_rule(sandbox.plan(), *file)) {
    belongings.paths.push_back(*file);
  }
  if (!belongings.mounts.empty()) {
    extend_view(sandbox.plan().view, sandbox.init().mounts(), belongings.mounts);
  }
  channel_ = Watch(
      sandbox.loop(),
      sandbox.init().launch({.message = {.session = session,
                                         .direct = direct_,
                                         .parked = request_.parked || is_held_briefly()},
                             .command = prepared,
                             .streams = {streams[0].get(), streams[1].get(), streams[2].get()},
                             .pipes = pipes,
                             .grant_streams = !sandbox.policy().no_defaults}));
  channel_.on_readable([this] { catch_up(); });
  watch_launch();
  program_ = std::move(belongings.program);
  if (loan_) sandbox.census().add(Census::Helper::Witness, loan_->witness());
}

// Stopped before it has told its pid, it would be beyond its timeout and every signal.
void Command::watch_launch() {
  slow_launch_.start(std::chrono::milliseconds(500), [this] {
    if (state_ != State::Launching) return;
    if (!sandbox_.has_paused(this)) sandbox_.worker().run([list = lister()] { thaw(list()); });
    watch_launch();
  });
}

Command::~Command() {
  // Only after a failure, when the tree is gone but was never reported on.
  if (loan_) loan_->end([] { return ProcessList(); }, /*clean=*/false);
}

SessionKind Command::choose_session(pid_t caller) {
  if (request_.tty) return SessionKind::OwnPty;
  if (request_.foreground) loan_ = TerminalLoan::open(caller, sandbox_.init().pid());
  return loan_ ? SessionKind::Callers : SessionKind::Fresh;
}

std::optional<Clock::time_point> Command::deadline() const {
  return deadline_.pending() ? std::optional(deadline_.expiry()) : std::nullopt;
}

std::optional<std::chrono::milliseconds> Command::max_cpu_time() const {
  const auto general = sandbox_.policy().max_cpu_time;
  if (general && request_.max_cpu_time) return std::min(general, request_.max_cpu_time);
  return general ? general : request_.max_cpu_time;
}

bool Command::is_held_briefly() const {
  return loan_ || sandbox_.limits().must_admit();
}

Lister Command::lister() const {
  if (request_.main) return sandbox_.lister();
  return [&census = sandbox_.census(), keeper = keeper_] { return census.kept_by(keeper); };
}

void Command::signal_group(int signal) {
  if (pid_ == 0) {
    early_signals_.push_back(signal);
  } else if (running()) {
    kill(-pid_, signal);
  } else {
    // The number is sure to be ours only while its leader has not been reaped.
    sandbox_.worker().run([list = lister(), group = pid_, signal] {
      for (const ProcessInfo& member : list()) {
        if (member.group == group) signal_process(member, signal);
      }
    });
  }
}

void Command::expect_stop(int signal) {
  // For a moment only, since the signal may be caught or find the command stopped already.
  if (signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) {
    stop_expected_until_ = Clock::now() + std::chrono::seconds(1);
  }
  if (signal == SIGCONT) stop_expected_until_ = {};
}

void Command::signal_by_request(int signal) {
  expect_stop(signal);
  signal_group(signal);
}

Callback Command::aim_at_foreground(const Pty& pty, int signal) {
  const pid_t group = pty.foreground_group();
  if (signal == SIGKILL && group == pid_) {
    throw SandboxError(
        "the foreground is the terminal's own shell, and SIGKILL would end the terminal; use "
        "`sandlock kill` for that");
  }
  if (group == pid_) expect_stop(signal);
  return [list = lister(), group, signal] {
    // A terminal goes on naming a group that has died, whose number may have passed to a stranger.
    if (std::ranges::count(list(), group, &ProcessInfo::group) == 0 || kill(-group, signal) != 0) {
      throw SandboxError("nothing is in the foreground");
    }
  };
}

void Command::unpark() {
  if (!parked()) throw SandboxError("the command has already been started");
  if (!started()) throw SandboxError("the command is not parked yet; try again");
  advance_to(State::Running);
  start_clock();
  let_execute();
}

void Command::let_execute() {
  if (loan_) loan_->hand_over();
  send_with_fds(channel_.fd(), "!", {});
}

void Command::set_cause(ExitReason cause) {
  catch_up();  // it may have ended by itself a moment ago
  if (!cause_ && running()) cause_ = cause;
}

void Command::terminate(ExitReason cause, std::optional<std::chrono::milliseconds> grace) {
  if (request_.main) {
    sandbox_.end(cause, grace);
    return;
  }
  if (running() && !cause_) record_limit(sandbox_.events(), cause, pid_);
  set_cause(cause);
  // A parked command has every signal blocked, and nothing to save.
  const auto time = parked() ? std::chrono::milliseconds(0) : grace.value_or(sandbox_.grace());
  if (state_ != State::Launching) {
    teardown_.begin(time);
  } else {
    early_grace_ = time;
  }
}

void Command::reaped_here(pid_t pid, int wait_status) {
  if (pid != pid_ || !running()) return;
  if (!cause_) cause_ = ExitReason::Killed;
  wait_status_ = Report{.kind = Report::Kind::Exited, .value = wait_status};
  ended_ = Clock::now();
  advance_to(State::Exited);
}

void Command::catch_up() {
  while (channel_) {
    std::array<char, sizeof(Report) + 1> bytes;
    std::vector<Fd> none;
    pid_t sender = 0;
    const ssize_t size = receive_with_fds(channel_.fd(), bytes, none, MSG_DONTWAIT, &sender);
    if (size < 0 && errno == EAGAIN) return;
    if (size < 0 && errno == ECONNRESET) continue;  // a parked command died with `start` unread
    const auto report =
        size > 0 ? confine::parse_report({bytes.data(), static_cast<size_t>(size)}) : std::nullopt;
    if (report && sender > 1) {
      on_report(*report, sender);
    } else {
      on_channel_closed();
    }
    sandbox_.changed();
  }
}

void Command::on_report(const Report& report, pid_t sender) {
  switch (report.kind) {
    case Report::Kind::Keeper:
      keeper_ = sender;
      sandbox_.census().add(Census::Helper::Keeper, keeper_);
      break;
    case Report::Kind::Forked:
      on_forked(sender, report.value);
      break;
    case Report::Kind::Failed:
      failure_ = report;
      advance_to(State::Exited);
      break;
    case Report::Kind::Executed:
      advance_to(State::Running);
      log("command ", pid_, failure_ ? " failed to start" : " started");
      break;
    case Report::Kind::Stopped:
      on_stopped(report.value);
      break;
    case Report::Kind::Exited:
      wait_status_ = report;
      on_ended(report.alone != 0);
      break;
    case Report::Kind::Empty:
      advance_to(State::Empty);
      on_channel_closed();
      break;
  }
}

void Command::on_forked(pid_t pid, pid_t inner_pid) {
  pid_ = pid;
  inner_pid_ = inner_pid;
  slow_launch_.cancel();
  advance_to(request_.parked ? State::Parked : State::Forked);
  if (loan_) loan_->lent_to(pid_);
  try {
    sandbox_.limits().admit(*this);
  } catch (const SandboxError& error) {
    return sandbox_.end(ExitReason::Killed, std::chrono::milliseconds(0), error.what());
  }
  if (is_held_briefly() && !request_.parked) let_execute();
  if (!request_.parked) start_clock();
  if (early_grace_) teardown_.begin(*early_grace_);
  for (const int signal : std::exchange(early_signals_, {})) signal_group(signal);
}

// Before the exec is reported, since the command may keep its parent from reporting.
void Command::start_clock() {
  began_ = Clock::now();
  if (program_.file && sandbox_.events().is_on()) {
    sandbox_.events().add_exec({pid_, "sandlock"}, *program_.file, *argv_);
  }
  if (request_.timeout)
    deadline_.start(*request_.timeout, [this] { terminate(ExitReason::Timeout); });
}

void Command::on_stopped(int signal) {
  if (Clock::now() < std::exchange(stop_expected_until_, {}) || !(loan_ || request_.tty)) return;
  if (signal == SIGSTOP && sandbox_.limits().stops_processes()) return;
  if (sandbox_.worker().unfinished() == 0) return act_on_stop(signal);
  // The worker may have stopped it for a moment, to signal a whole tree.
  sandbox_.worker().run(nullptr, [weak = weak_from_this(), signal] {
    if (const auto self = weak.lock()) self->act_on_stop(signal);
  });
}

void Command::act_on_stop(int signal) {
  if (!running() || teardown_.begun()) return;
  const auto now = read_process(pid_);
  if (!now || !now->stopped()) return;
  if (loan_) {
    sandbox_.jobs().on_command_stopped(*this, signal);
  } else if (signal == SIGSTOP && !sandbox_.has_paused(this)) {
    signal_group(SIGCONT);  // no shell stands above it on its PTY, so no key could wake it
  }
}

void Command::on_ended(bool alone) {
  ended_ = Clock::now();
  if (!cause_ && sandbox_.limits().was_killed_for_memory(*this)) {
    cause_ = ExitReason::Memory;
    record_limit(sandbox_.events(), *cause_, pid_);
  }
  advance_to(State::Exited);
  if (request_.main) {
    sandbox_.main_ended(alone && direct_);
  } else if (!cause_ && !outcome_) {
    publish(describe());
  }
}

void Command::on_channel_closed() {
  channel_.release();
  if (loan_) loan_->recall_witness();
  if (!empty() && !(failure_ && keeper_ == 0)) {
    // Init says why for its own child. Without a keeper, we could not tell this tree from others.
    if (!direct_) sandbox_.end(ExitReason::Killed, {}, "the command's reaper was killed");
    return;
  }
  on_empty();
  if (!ended_) on_ended(/*alone=*/true);
  if (!request_.main && !outcome_) publish(describe());
}

void Command::on_empty() {
  advance_to(State::Empty);
  sandbox_.census().remove(Census::Helper::Keeper, keeper_);
  sandbox_.limits().forget(*this);
  teardown_.finish();
  deadline_.cancel();
}

void Command::give_up(ProcessList survivors) {
  survivors_ = std::move(survivors);
  sandbox_.changed();
  if (outcome_) return;
  Outcome outcome = describe();
  outcome.error = describe_survivors(survivors_);
  publish(std::move(outcome));
}

std::string Command::describe_failure(const Report& report) const {
  if (report.step == Report::Step::Exec) {
    return explain::explain_exec_failure(program_, report.value,
                                         {*sandbox_.plan().rules, cwd_, sandbox_.init().root()});
  }
  const std::array<std::string, 6> actions{"start the command",
                                           "give the command its session",
                                           "give the command its streams",
                                           "confine the command",
                                           "enter the folder " + quote(cwd_.empty() ? "." : cwd_),
                                           "apply the resource limits"};
  return cat("cannot ", actions.at(static_cast<size_t>(report.step)), ": ",
             describe_errno(report.value));
}

Outcome Command::describe() const {
  Outcome outcome;
  if (failure_) {
    outcome.error = describe_failure(*failure_);
    if (failure_->step == Report::Step::Exec)
      outcome.status = explain::exec_failure_status(failure_->value);
  } else {
    outcome =
        describe_end(wait_status_ ? std::optional(wait_status_->value) : std::nullopt, cause_);
    if (is_resource_limit(outcome.reason))
      outcome.error = sandbox_.limits().explain(outcome.reason, this);
  }
  outcome.wall =
      std::chrono::duration_cast<std::chrono::milliseconds>(ended_.value_or(Clock::now()) - began_);
  if (wait_status_) {
    outcome.cpu = std::chrono::milliseconds(wait_status_->cpu_us / 1000);
    outcome.peak_memory_bytes = wait_status_->peak_bytes;
  }
  // A keeper reports when the command exits, which may be before it has reaped the rest.
  if (outcome.reason == ExitReason::CpuTime)
    outcome.cpu = std::max(outcome.cpu, max_cpu_time().value_or(outcome.cpu));
  return outcome;
}

void Command::end_loan(bool clean) {
  loan_->end(lister(), clean);
  sandbox_.census().remove(Census::Helper::Witness, loan_->witness());
  loan_.reset();
}

void Command::publish(Outcome outcome) {
  advance_to(State::Exited);
  if (sandbox_.is_over()) on_empty();
  if (outcome_) return;
  streams_.finish();
  if (loan_) end_loan(/*clean=*/outcome.reason == ExitReason::Exited);
  if (streams_.write_error() != 0 && outcome.error.empty()) {
    outcome.error = "cannot write the command's output: " + describe_errno(streams_.write_error());
    outcome.status = kStatusFailure;
  }
  outcome.denials = sandbox_.denials().since(first_denials_);
  outcome_ = std::move(outcome);
  sandbox_.changed();
}

}  // namespace sandlock::supervisor
