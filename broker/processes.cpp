// A pid in a register cannot be swapped, so once it is found to be the sandbox's own the kernel can
// run the call. For anything in memory or behind a descriptor, the broker acts itself.
#include "broker/processes.hpp"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.hpp"
#include "base/tree.hpp"
#include "base/uapi.hpp"

namespace sandlock::broker {
namespace {

// Throws unless `pid`, a process or a thread, is init or descends from it.
ProcessInfo require_inside(const Context& context, const Call& call, pid_t pid,
                           const char* operation) {
  if (const auto process = find_inside(context, pid)) return *process;
  call.refuse(operation, cat("process ", pid), rules::Decision::deny(), EPERM);
}

// The sandbox's part of a group; 0 is the caller's own.
ProcessList group_members(const Context& context, const Call& call, pid_t group) {
  if (group == 0) group = checked(getpgid(call.thread()));
  ProcessList members = descendants(context.init.pid);
  std::erase_if(members, [&](const ProcessInfo& member) { return member.group != group; });
  if (members.empty()) throw CallError{kill(-group, 0) == 0 ? EPERM : ESRCH};
  return members;
}

// Only in the session that it shares with its caller can a group hold outsiders.
bool is_wholly_inside(const ProcessList& group) {
  return group.front().session != getsid(0);
}

Verdict signal_each(const ProcessList& members, int signal) {
  if (signal < 0 || signal >= NSIG) throw CallError{EINVAL};
  if (members.empty()) throw CallError{ESRCH};
  for (const ProcessInfo& member : members) signal_process(member, signal);
  return Verdict::value(0);
}

Verdict on_kill(const Context& context, const Call& call) {
  const pid_t pid = call.int_argument(0);
  if (pid > 0) {
    require_inside(context, call, pid, "signal");
    return Verdict::proceed();
  }
  if (pid == -1) {
    ProcessList all = descendants(context.init.pid);
    std::erase_if(all, [self = call.process()](const auto& member) { return member.pid == self; });
    return signal_each(all, call.int_argument(1));
  }
  if (pid == INT32_MIN) throw CallError{ESRCH};
  const ProcessList group = group_members(context, call, -pid);
  return is_wholly_inside(group) ? Verdict::proceed() : signal_each(group, call.int_argument(1));
}

Verdict on_pidfd_signal(const Context& context, const Call& call) {
  const std::string info =
      read_file(cat("/proc/", call.thread(), "/fdinfo/", call.int_argument(0))).value_or("");
  auto pid = to_number<pid_t>(proc_field(info, "Pid"));
  // A process's folder serves as a pidfd too.
  const std::string folder = pid ? "" : path_of(call.file_of(call.int_argument(0)).get());
  if (folder.starts_with("/proc/")) pid = to_number<pid_t>(folder.substr(6));
  if (!pid) throw CallError{EBADF};
  if (*pid <= 0) throw CallError{ESRCH};
  const ProcessInfo target = require_inside(context, call, *pid, "signal");
  const bool to_group = (call.argument(3) & PIDFD_SIGNAL_PROCESS_GROUP) != 0;
  return signal_each(to_group ? group_members(context, call, *pid) : ProcessList{target},
                     call.int_argument(1));
}

void require_owner_inside(const Context& context, const Call& call, pid_t id, bool group) {
  if (id == 0) return;
  if (!group) {
    require_inside(context, call, id, "signal");
  } else if (id < 0 || !is_wholly_inside(group_members(context, call, id))) {
    throw CallError{EPERM};
  }
}

Fd take_or_refuse(const Call& call) {
  if (!call.source().takes_fds) throw CallError{EPERM};
  return call.take_fd(call.int_argument(0));
}

// With O_ASYNC, a terminal signals whichever group is in its foreground.
Fd take_for_async(const Call& call) {
  Fd file = take_or_refuse(call);
  if (isatty(file.get()) != 0) throw CallError{EPERM};
  return file;
}

// The pid that we know a thread by, given the one that the sandbox knows it by.
pid_t outer_pid(const Context& context, const Call& call, pid_t inner) {
  if (inner == 0) return call.thread();
  if (!call.source().own_pids) return require_inside(context, call, inner, "schedule").pid;
  for (const ProcessInfo& member : descendants(context.init.pid)) {
    for (const pid_t thread : numbered_entries(cat("/proc/", member.pid, "/task"))) {
      const std::string status = read_file(cat("/proc/", thread, "/status")).value_or("");
      const size_t line = status.find("\nNSpid:");
      const size_t end = status.find('\n', line + 1);
      if (line != std::string::npos && status.substr(0, end).ends_with(cat('\t', inner)))
        return thread;
    }
  }
  throw CallError{ESRCH};
}

Verdict pin_within(const Context& context, const cpu_set_t& cores, const Call& call) {
  cpu_set_t wanted{};
  call.read(call.argument(2), &wanted,
            std::min<size_t>(call.argument(1) & UINT32_MAX, sizeof wanted));
  CPU_AND(&wanted, &wanted, &cores);
  const pid_t target = outer_pid(context, call, call.int_argument(0));
  return Verdict::value(checked(sched_setaffinity(target, sizeof wanted, &wanted)));
}

void add_scheduling(Routes& routes, const Context& context) {
  // Init must stay able to clean up, so it is no target for these.
  const auto judge = [&context](const Call& call, pid_t pid) {
    if (pid == (call.source().own_pids ? 1 : context.init.pid)) throw CallError{EPERM};
    if (pid != 0 && !call.source().own_pids) require_inside(context, call, pid, "schedule");
    return Verdict::proceed();
  };
  routes.add("prlimit64 sched_setaffinity sched_setparam sched_setscheduler sched_setattr",
             [judge](const Call& call) { return judge(call, call.int_argument(0)); });
  // Each counts its kinds of target (process, group, user) from `first`.
  for (const auto& [name, first] : {std::pair<const char*, int>{"setpriority", PRIO_PROCESS},
                                    {"ioprio_set", IOPRIO_WHO_PROCESS}}) {
    routes.add(name, [&context, judge, first = first](const Call& call) {
      const pid_t id = call.int_argument(1);
      if (call.int_argument(0) == first) return judge(call, id);
      const bool own_group =
          call.int_argument(0) == first + 1 && id >= 0 &&
          (call.source().own_pids || is_wholly_inside(group_members(context, call, id)));
      return own_group ? Verdict::proceed() : Verdict::error(EPERM);
    });
  }
  if (context.cores) {
    routes.add("sched_setaffinity",
               std::bind_front(pin_within, std::cref(context), *context.cores));
  }
}

void add_signals(Routes& routes, const Context& context) {
  // In a pid namespace, no outside process has a name.
  const auto unless_hidden = [](Routes::Handler handler) {
    return [handler = std::move(handler)](const Call& call) {
      return call.source().own_pids ? Verdict::proceed() : handler(call);
    };
  };
  routes.add("kill", unless_hidden(std::bind_front(on_kill, std::cref(context))));
  routes.add("pidfd_send_signal",
             unless_hidden(std::bind_front(on_pidfd_signal, std::cref(context))));
  routes.add("tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo",
             unless_hidden([&context](const Call& call) {
               require_inside(context, call, call.int_argument(0), "signal");
               return Verdict::proceed();
             }));
  routes.add("fcntl", F_SETOWN, unless_hidden([&context](const Call& call) {
               const pid_t id = call.int_argument(2);
               if (id == INT32_MIN) throw CallError{EINVAL};
               require_owner_inside(context, call, std::abs(id), id < 0);
               return Verdict::proceed();
             }));
  routes.add(
      "fcntl", F_SETOWN_EX, unless_hidden([&context](const Call& call) {
        const auto owner = call.read<f_owner_ex>(call.argument(2));
        require_owner_inside(context, call, owner.pid, owner.type == F_OWNER_PGRP);
        return Verdict::value(checked(fcntl(take_or_refuse(call).get(), F_SETOWN_EX, &owner)));
      }));
  routes.add("fcntl", F_SETFL, [](const Call& call) {
    return Verdict::value(
        checked(fcntl(take_for_async(call).get(), F_SETFL, call.int_argument(2))));
  });
  routes.add("ioctl", FIOASYNC, [](const Call& call) {
    // nginx gives up if this fails, though it never needs the signal.
    if (!call.source().takes_fds &&
        path_of(call.file_of(call.int_argument(0)).get()).starts_with("socket:")) {
      return Verdict::value(0);
    }
    const int on = call.read<int>(call.argument(2));
    return Verdict::value(checked(ioctl(take_for_async(call).get(), FIOASYNC, &on)));
  });
}

}  // namespace

void add_process_routes(Routes& routes, const Context& context) {
  add_scheduling(routes, context);
  add_signals(routes, context);
}

}  // namespace sandlock::broker
