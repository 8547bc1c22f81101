// Landlock and seccomp confine threads, and init has three, each more confined than the last:
//
//   janitor   shared layer                        ends the sandbox if the supervisor dies
//   launcher  shared layer, seccomp               starts commands that bring their own file layer
//   main      shared layer, seccomp, file layer   starts all other commands, and reaps
//
// The janitor is outside the filter because the filter's broker dies with the supervisor, and any
// trapped call of the other two then fails. So once a command may exist, only the janitor exits.
// The workload reaches none of them: init is not dumpable, and reads only from the supervisor.
#include "confine/init.hpp"

#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>
#include <set>
#include <thread>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/signals.hpp"
#include "base/tree.hpp"
#include "confine/launch.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::confine {
namespace {

using namespace std::chrono_literals;

void await_input(int fd) {
  pollfd input{fd, POLLIN, 0};
  retry([&] { return poll(&input, 1, -1); });
}

[[noreturn]] void fail_to_start(int lifeline, const std::exception& error) {
  write_all(lifeline, error.what());
  _exit(kStatusFailure);
}

// Makes the janitor act as if the supervisor had died.
void call_janitor(int lifeline, const std::exception& error) {
  write_all(lifeline, error.what());
  shutdown(lifeline, SHUT_RD);
}

void end_everything(std::chrono::steady_clock::time_point deadline) {
  const Lister list = [] { return descendants(getpid()); };
  if (has_children()) signal_tree(list, SIGTERM, /*wake=*/true);
  while (has_children()) {
    if (std::chrono::steady_clock::now() >= deadline) {
      if (getpid() == 1) return;  // the kernel empties a pid namespace when we exit
      kill_round(list());
    }
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
    // One that is stuck in the kernel may stay so for days.
    const auto overdue = std::chrono::steady_clock::now() - deadline;
    std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(overdue / 8, 1ms, 1s));
  }
}

// Held while a command starts, so that none starts behind the janitor's back.
struct Gate {
  std::mutex mutex;
  bool closed = false;
  std::set<pid_t> keepers;

  template <class Start>
  void pass(const Start& start) {
    const std::lock_guard lock(mutex);
    if (!closed) start();
  }

  // A command that was stopped before its exec keeps its parent here, with the mutex.
  void close(std::chrono::steady_clock::time_point deadline) {
    while (!mutex.try_lock()) {
      const ProcessList members = descendants(getpid());
      thaw(members);
      if (std::chrono::steady_clock::now() >= deadline) {
        if (getpid() == 1) return;  // our exit ends it, even if a guard hides it from us
        kill_round(members);
      }
      std::this_thread::sleep_for(1ms);
    }
    closed = true;
    mutex.unlock();
  }
};

[[noreturn]] void run_janitor(const InitPlan& plan, int lifeline, std::future<Fd> listener,
                              ViewHandles view, Gate& gate) {
  Fd root = open_path("/", O_PATH);
  Fd broker_end = listener.get();
  std::vector fds{broker_end.get()};
  if (view.mounts) fds.insert(fds.end(), {root.get(), view.mounts.get(), view.empty_folder.get()});
  if (view.segments) fds.push_back(view.segments.get());
  if (send_with_fds(lifeline, {&kInitOk, 1}, fds) < 0 && errno != EPIPE) {
    call_janitor(lifeline,
                 SandboxError("cannot pass on the seccomp listener: " + describe_errno(errno)));
  }
  for (Fd* sent : {&broker_end, &root, &view.mounts, &view.empty_folder, &view.segments}) {
    sent->reset();
  }
  await_input(lifeline);
  const auto deadline = std::chrono::steady_clock::now() + plan.grace;
  gate.close(deadline);
  end_everything(deadline);
  if (!plan.tmpdir.empty()) remove_tree(plan.tmpdir);
  _exit(0);
}

void run_launcher(const InitPlan& plan, const InitSockets& sockets, Gate& gate) try {
  for (;;) {
    await_input(sockets.separate_layer);
    Launch launch;
    if (!launch.receive(sockets.separate_layer)) return;
    gate.pass([&] { gate.keepers.insert(launch.start_kept(plan.restraints)); });
  }
} catch (const std::exception& error) {
  call_janitor(sockets.lifeline, error);
}

// The command that is init's own child, if there is one.
struct DirectCommand {
  pid_t pid = -1;
  Fd channel;
};

void reap(DirectCommand& command, int lifeline, Gate& gate) {
  for (;;) {
    int status = 0;
    const pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED);
    if (pid < 0) write_all(lifeline, {&kInitOk, 1});
    if (pid <= 0) return;
    gate.pass([&] {
      // A keeper that the workload has stopped would report nothing.
      if (WIFSTOPPED(status) && gate.keepers.contains(pid)) kill(pid, SIGCONT);
      if (!WIFSTOPPED(status)) gate.keepers.erase(pid);
    });
    if (pid != command.pid) continue;
    report_status(command.channel.get(), status);
    if (!WIFSTOPPED(status)) command.pid = -1;
  }
}

[[noreturn]] void serve(const InitPlan& plan, const InitSockets& sockets, Gate& gate) {
  const Fd children = make_signalfd({SIGCHLD});
  std::array<pollfd, 2> inputs{{{children.get(), POLLIN, 0}, {sockets.shared_layer, POLLIN, 0}}};
  DirectCommand command;
  for (;;) {
    retry([&] { return poll(inputs.data(), inputs.size(), -1); });
    if (inputs[0].revents != 0 && next_signal(children.get()))
      reap(command, sockets.lifeline, gate);
    if (inputs[1].revents == 0) continue;
    Launch launch;
    if (!launch.receive(sockets.shared_layer)) {
      inputs[1].fd = -1;
    } else if (launch.direct()) {
      gate.pass([&] { command = {launch.start(plan.restraints), launch.take_channel()}; });
      if (command.pid < 0) command.channel.reset();
    } else {
      gate.pass([&] { gate.keepers.insert(launch.start_kept(plan.restraints)); });
    }
  }
}

// For every command. Init itself keeps them all blocked.
void prepare_signals() {
  reset_signal_actions();
  // Until its exec, which undoes this, a command must not stop: its parent could not report that.
  struct sigaction swallow{};
  swallow.sa_handler = [](int) {};
  swallow.sa_flags = SA_RESTART;
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) sigaction(signal, &swallow, nullptr);
}

void leave_the_caller(const InitPlan& plan, const InitSockets& sockets) {
  mask_all_signals(true);
  prepare_signals();
  // A signal to the supervisor's group must not take both cleaners at once.
  check(setpgid(0, 0), "start a process group");
  close_others(0, std::array{sockets.lifeline, sockets.shared_layer, sockets.separate_layer,
                             plan.ruleset.fd()});
  // Descriptors 0 to 2 stay taken, so that a command's streams never arrive there.
  for (int stream = 0; stream < 3; ++stream) check(open("/", O_PATH), "open the root folder");
  prctl(PR_SET_NAME, "sandlock-init");
  check(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper");
}

}  // namespace

void run_init(const InitPlan& plan, const InitSockets& sockets) {
  Gate gate;
  std::promise<Fd> listener;
  try {
    leave_the_caller(plan, sockets);
    // The janitor finds the tree there. A pid namespace gets one of its own.
    if ((namespace_flags(plan.view) & (CLONE_NEWNS | CLONE_NEWPID)) == CLONE_NEWNS) hold_proc();
    // Mounts come first: Landlock forbids them, and its rules must be on what they show.
    ViewHandles view = enter_view(plan.view);
    add_grants(plan.ruleset, plan.grants);
    // Not before the view, whose id maps only a dumpable process can write.
    check(prctl(PR_SET_DUMPABLE, 0), "hide init's memory");
    plan.restraints.limits.pin_to_cores();
    drop_privileges();
    enforce_shared_layer(plan.enforcement);
    // A heap for each thread is slow to make.
    mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe)
    std::thread(run_janitor, std::cref(plan), sockets.lifeline, listener.get_future(),
                std::move(view), std::ref(gate))
        .detach();
    Fd broker_end = install_brokered_filter(plan.filter);
    std::thread(run_launcher, std::cref(plan), std::cref(sockets), std::ref(gate)).detach();
    listener.set_value(std::move(broker_end));
  } catch (const std::system_error& error) {
    fail_to_start(sockets.lifeline,
                  SandboxError("cannot start a thread: " + describe_errno(error.code().value())));
  } catch (const std::exception& error) {
    fail_to_start(sockets.lifeline, error);
  }
  try {
    // The first command's streams and program join the file layer, so it is sealed only now.
    await_input(sockets.shared_layer);
    if (!enforce_ruleset(plan.ruleset.fd())) fail("enforce Landlock");
    close(plan.ruleset.fd());
    serve(plan, sockets, gate);
  } catch (const std::exception& error) {
    call_janitor(sockets.lifeline, error);
  }
  for (;;) pause();
}

}  // namespace sandlock::confine
