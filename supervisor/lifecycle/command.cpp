#include "supervisor/lifecycle/command.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/path.hpp"
#include "explain/exec_failure.hpp"
#include "supervisor/lifecycle/sandbox.hpp"
#include "supervisor/lifecycle/status.hpp"
#include "supervisor/loop/log.hpp"

namespace sandlock::supervisor {

using confine::Report;
using confine::SessionKind;
using protocol::Stream;

namespace {

// The view's own, whose mount may be what keeps its mode from being changed.
Fd open_null(int root) {
  Fd null = open_inside(root, "/dev/null", O_RDWR | O_NONBLOCK | O_NOCTTY);
  if (!is_null_device(null.get())) null = open_path("/dev/null", O_RDWR);
  check(null.get(), "open /dev/null");
  return null;
}

// Whether no grant covers a command's executable, and yet nothing forbids one.
bool needs_own_rule(const rules::Rules& rules, const std::string& file) {
  const rules::PathAccess access{
      .path = file, .operation = rules::Operation::Execute, .is_public = true};
  return !rules.decide(access).allowed() && !rules.files().denies(file);
}

}  // namespace

Command::Command(Sandbox& sandbox, protocol::SpawnRequest request, std::vector<Fd> fds,
                 pid_t caller)
    : sandbox_(sandbox),
      request_(std::move(request)),
      cwd_(sandbox.plan().cwd),
      first_denials_(sandbox.denials().mark()),
      deadline_(sandbox.loop()),
      teardown_(
          sandbox.loop(), [this] { return members(); }, [this] { kill_round(members()); },
          [this] {
            stuck_ = true;
            sandbox_.changed();
            if (outcome_) return;
            Outcome outcome = describe();
            outcome.error = describe_survivors(members());
            publish(std::move(outcome));
          }) {
  plan::Environment environment = sandbox.plan().environment;
  if (request_.cwd) {
    cwd_ = cwd_.empty() ? absolute_path(*request_.cwd) : join_path(cwd_, *request_.cwd);
    plan::set_variables(environment, plan::Environment{"PWD=" + cwd_});
  }
  plan::set_variables(environment, std::exchange(request_.env, {}));
  program_ = plan::Program::find(request_.argv.front(), environment, cwd_, sandbox.init().root());

  const std::array<Fd, 3> streams = open_streams(fds);
  const SessionKind session = choose_session(caller);
  // Init waits while a child of its own is between fork and exec, so it can park one only for the
  // moment that it takes to hand over the terminal.
  direct_ = request_.main && !request_.parked && !sandbox.init().launched_any();
  const bool defaults = !sandbox.policy().no_defaults;
  const bool ungranted = program_.file && needs_own_rule(*sandbox.plan().rules, *program_.file);
  channel_ = Watch(
      sandbox.loop(),
      sandbox.init().launch(
          {.message = {.session = session, .direct = direct_, .parked = request_.parked || loan_},
           .cwd = cwd_,
           .program = program_,
           .argv = request_.argv,
           .environment = environment,
           .streams = {streams[0].get(), streams[1].get(), streams[2].get()},

           .grant_streams = defaults,
           .grant_program = defaults && request_.grant_program && ungranted}));
  channel_.on_readable([this] { catch_up(); });
}

std::array<Fd, 3> Command::open_streams(std::vector<Fd>& fds) {
  Loop& loop = sandbox_.loop();
  const Collector::Sink to_log = [this](std::string_view data) { sandbox_.log_output(data); };
  if (request_.tty) {
    const bool logged = request_.main && sandbox_.detached();
    pty_ = std::make_unique<Pty>(loop, *request_.tty, request_.main, logged ? to_log : nullptr);
    owner_fds_.push_back(pty_->add_viewer(/*owner=*/true));
    owner_fds_.push_back(duplicate(pty_->master()));
    return {duplicate(pty_->slave()), duplicate(pty_->slave()), duplicate(pty_->slave())};
  }

  const int root = sandbox_.init().root();
  auto passed = fds.begin();
  const auto next_passed = [&] {
    if (passed == fds.end()) throw SandboxError("a stream's descriptor was not sent");
    return std::move(*passed++);
  };
  std::array<Fd, 3> streams;
  for (size_t at = 0; at < streams.size(); ++at) {
    const Stream kind = request_.streams.at(at);
    Fd& stream = streams.at(at);
    if (kind == Stream::Null) {
      stream = open_null(root);
    } else if (kind == Stream::Descriptor) {
      stream = next_passed();
      if (root >= 0 && is_null_device(stream.get())) stream = open_null(root);
      if (struct stat info{};
          root >= 0 && fstat(stream.get(), &info) == 0 && S_ISDIR(info.st_mode)) {
        throw PolicyError(
            "a folder cannot be a stream here: it would lead around the sandbox's view");
      }
    } else if (kind == Stream::Log && request_.streams.at(at - 1) == Stream::Log) {
      stream = duplicate(streams.at(at - 1).get());  // one pipe keeps the two in order
    } else if (Pipe pipe = make_pipe(); kind == Stream::Feed) {
      feeder_.emplace(loop, next_passed(), std::move(pipe.write));
      stream = std::move(pipe.read);
    } else {
      const Collector::Sink to_capture = [this, at](std::string_view data) {
        captures_.at(at).append(data, request_.capture_limit);
      };
      collectors_.emplace_back(loop, std::move(pipe.read),
                               kind == Stream::Log ? to_log : to_capture);
      stream = std::move(pipe.write);
    }
  }
  return streams;
}

SessionKind Command::choose_session(pid_t caller) {
  if (pty_) return SessionKind::OwnPty;
  if (request_.foreground) loan_ = TerminalLoan::open(caller, sandbox_.init().pid());
  return loan_ ? SessionKind::Callers : SessionKind::Fresh;
}

std::optional<Clock::time_point> Command::deadline() const {
  return deadline_.pending() ? std::optional(deadline_.expiry()) : std::nullopt;
}

ProcessList Command::members() const {
  if (request_.main) return sandbox_.members();
  const auto keeper = empty_ || keeper_ == 0 ? std::nullopt : read_process(keeper_);
  return keeper && keeper->parent == sandbox_.init().pid() ? descendants(keeper_) : ProcessList{};
}

void Command::signal_group(int signal) {
  if (pid_ == 0) {
    early_signals_.push_back(signal);
  } else if (running()) {
    kill(-pid_, signal);
  } else {
    // The number is sure to be ours only while its leader has not been reaped.
    for (const ProcessInfo& member : members()) {
      if (member.group == pid_) signal_process(member, signal);
    }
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

void Command::signal_foreground(int signal) {
  const pid_t group = pty_->foreground_group();
  if (signal == SIGKILL && group == pid_) {
    throw SandboxError(
        "the foreground is the terminal's own shell, and SIGKILL would end the terminal; use "
        "`sandlock kill` for that");
  }
  if (group == pid_) expect_stop(signal);
  // A terminal goes on naming a group that has died, whose number may have passed to a stranger.
  if (std::ranges::count(members(), group, &ProcessInfo::group) == 0 || kill(-group, signal) != 0)
    throw SandboxError("nothing is in the foreground");
}

void Command::unpark() {
  if (!request_.parked) throw SandboxError("the command has already been started");
  request_.parked = false;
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
  set_cause(cause);
  // A parked command has every signal blocked, and nothing to save.
  const auto time =
      request_.parked ? std::chrono::milliseconds(0) : grace.value_or(sandbox_.grace());
  if (pid_ != 0 || started_) {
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
}

void Command::catch_up() {
  while (channel_) {
    std::array<char, sizeof(Report) + 1> bytes;
    std::vector<Fd> none;
    pid_t sender = 0;
    const ssize_t size = receive_with_fds(channel_.fd(), bytes, none, MSG_DONTWAIT, &sender);
    if (size < 0 && errno == EAGAIN) return;
    if (size < 0 && errno == ECONNRESET) continue;  // a parked command died with `start` unread
    const auto report = confine::parse_report({bytes.data(), std::max<size_t>(size + 1, 1) - 1});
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
      break;
    case Report::Kind::Forked:
      pid_ = sender;
      inner_pid_ = report.value;
      if (loan_) loan_->lent_to(pid_);
      if (loan_ && !request_.parked) let_execute();
      started_ = request_.parked;
      if (!request_.parked) start_clock();
      if (early_grace_) teardown_.begin(*early_grace_);
      for (const int signal : std::exchange(early_signals_, {})) signal_group(signal);
      break;
    case Report::Kind::Failed:
      failure_ = report;
      break;
    case Report::Kind::Executed:
      on_executed();
      break;
    case Report::Kind::Stopped:
      on_stopped(report.value);
      break;
    case Report::Kind::Exited:
      wait_status_ = report;
      on_ended(report.alone != 0);
      break;
    case Report::Kind::Empty:
      empty_ = true;
      on_channel_closed();
      break;
  }
}

// Before the exec is reported, since the command may keep its parent from reporting.
void Command::start_clock() {
  began_ = Clock::now();
  if (request_.timeout)
    deadline_.start(*request_.timeout, [this] { terminate(ExitReason::Timeout); });
}

void Command::on_executed() {
  started_ = true;
  log("command ", pid_, failure_ ? " failed to start" : " started");
}

void Command::on_stopped(int signal) {
  if (Clock::now() < std::exchange(stop_expected_until_, {}) || teardown_.begun()) return;
  const auto now = loan_ || pty_ ? read_process(pid_) : std::nullopt;
  if (!now || !now->stopped()) return;
  if (loan_) {
    sandbox_.jobs().on_command_stopped(*this, signal);
  } else if (signal == SIGSTOP && !sandbox_.has_paused(this)) {
    signal_group(SIGCONT);  // no shell stands above it on its PTY, so no key could wake it
  }
}

void Command::on_ended(bool alone) {
  ended_ = Clock::now();
  started_ = true;
  if (request_.main) {
    sandbox_.main_ended(alone && direct_);
  } else if (!cause_ && !outcome_) {
    publish(describe());
  }
}

void Command::on_channel_closed() {
  channel_.release();
  if (!empty_ && !(failure_ && keeper_ == 0)) {
    // Init says why for its own child. Without a keeper, we could not tell this tree from others.
    if (!direct_) sandbox_.end(ExitReason::Killed, {}, "the command's reaper was killed");
    return;
  }
  empty_ = true;
  teardown_.finish();
  deadline_.cancel();
  if (!ended_) on_ended(/*alone=*/true);
  if (!request_.main && !outcome_) publish(describe());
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
  }
  outcome.wall =
      std::chrono::duration_cast<std::chrono::milliseconds>(ended_.value_or(Clock::now()) - began_);
  if (wait_status_) {
    outcome.cpu = std::chrono::milliseconds(wait_status_->cpu_us / 1000);
    outcome.peak_memory_bytes = wait_status_->peak_bytes;
  }
  return outcome;
}

void Command::publish(Outcome outcome) {
  started_ = true;
  if (sandbox_.ended()) {
    empty_ = true;
    teardown_.finish();
    deadline_.cancel();
  }
  if (outcome_) return;
  for (Collector& collector : collectors_) sandbox_.discards().add(collector.finish());
  collectors_.clear();
  feeder_.reset();
  if (pty_) pty_->finish();
  if (loan_) loan_->end([this] { return members(); }, outcome.reason == ExitReason::Exited);
  loan_.reset();
  outcome.denials = sandbox_.denials().since(first_denials_);
  outcome_ = std::move(outcome);
  sandbox_.changed();
}

}  // namespace sandlock::supervisor
