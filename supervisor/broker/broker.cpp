#include "supervisor/broker/broker.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <thread>

#include "base/signals.hpp"
#include "base/text.hpp"
#include "confine/path_calls.hpp"
#include "confine/privileges.hpp"
#include "confine/syscalls.hpp"
#include "sandlock/error.hpp"
#include "supervisor/broker/metadata.hpp"
#include "supervisor/broker/net/sockets.hpp"
#include "supervisor/broker/net/unix_bind.hpp"
#include "supervisor/broker/processes.hpp"
#include "supervisor/explain/explainer.hpp"

namespace sandlock::supervisor {
namespace {

// SECCOMP_IOCTL_NOTIF_SET_FLAGS and SYNC_WAKE_UP: caller and broker take turns on one core.
constexpr auto kSetFlags = _IOW('!', 4, std::uint64_t);
constexpr std::uint64_t kSyncWakeUp = 1;

// The events of a listener: POLLIN for a call, POLLHUP once no process can make one.
int events_of(int listener) {
  pollfd state{listener, POLLIN, 0};
  poll(&state, 1, 0);
  return state.revents;
}

bool opens_unchecked(const BrokerContext& context, const Call& call) {
  static const int open = confine::syscall_number("open");
  if (call.number() != open && call.number() != SYS_openat) return false;
  const std::uint64_t flags = call.argument(call.number() == open ? 1 : 2);
  return std::ranges::any_of(confine::refused_open_flags(context.enforcement.filter().traits),
                             [&](const auto& way) { return (flags & way.mask) == way.flags; });
}

void do_without_datagrams(const Policy& policy, Layout& layout, Environment& environment) {
  const NetworkRules rules(policy);
  if (rules.names_udp())
    throw PolicyError(cat("--net-allow udp://: ", confine::kNoDatagramsReason));
  if (rules.has_transport(Transport::Udp)) {
    layout.warnings.push_back(cat("only TCP is open: ", confine::kNoDatagramsReason));
  }
  // The C library then asks its name server over TCP.
  if (rules.outbound()) set_variables(environment, Environment{"RES_OPTIONS=use-vc"});
}

}  // namespace

struct Broker::State {
  BrokerContext context;
  std::vector<AllowedSocket> allowed_sockets;
  std::shared_ptr<CallSource> source = std::make_shared<CallSource>();

  void run();
};

void Broker::State::run() {
  mask_all_signals(true);
  // It acts for the workload, so it must have no more rights than the workload has.
  drop_broker_privileges(context);
  const int listener = source->listener.get();
  ioctl(listener, kSetFlags, kSyncWakeUp);

  Routes routes;
  Explainer explainer(context);
  if (context.policy.explain) {
    routes.add(confine::kPathCalls, [&](const Call& call) {
      if (opens_unchecked(context, call)) return Verdict::error(EACCES);
      try {
        explainer.observe(call);
      } catch (const CallError&) {  // NOLINT(bugprone-empty-catch): the kernel will say the same
      }
      return Verdict::proceed();
    });
  }
  add_metadata_routes(routes, context);
  add_process_routes(routes, context);
  const Sockets sockets(routes, context, allowed_sockets);
  const Routes::Handler unknown = [](const Call&) { return Verdict::error(EACCES); };

  for (;;) {
    seccomp_notif notice{};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) != 0) {
      if ((events_of(listener) & POLLHUP) != 0) return;
      continue;
    }
    const Call call(source, notice);
    const Routes::Handler* handler = routes.find(call);
    answer_with(call, handler != nullptr ? *handler : unknown);
  }
}

Broker::Broker(Loop& loop, const Policy& policy, const confine::Enforcement& enforcement,
               Layout& layout, Environment& environment, std::shared_ptr<DenialLog> denials)
    : loop_(loop),
      state_(std::make_shared<State>(State{{policy, enforcement, layout, std::move(denials)}})) {
  state_->allowed_sockets = AllowedSocket::open_all(policy, layout);
  if (!enforcement.host().has_datagrams()) do_without_datagrams(policy, layout, environment);
  const int namespaces = confine::namespace_flags(layout.view);
  state_->source->takes_fds = enforcement.host().takes_fds;
  state_->source->own_mounts = (namespaces & CLONE_NEWNS) != 0;
  state_->source->own_pids = (namespaces & CLONE_NEWPID) != 0;
}

void Broker::serve(Fd listener, const InitProcess& init) {
  state_->context.init = init.pid();
  state_->context.ruleset = duplicate(init.ruleset().fd());
  state_->context.command_rules = init.command_rules();
  first_call_ = Watch(loop_, std::move(listener));
  first_call_.on_readable([this] {
    const int events = events_of(first_call_.fd());
    if (events == 0) return;
    state_->source->listener = first_call_.release();
    if ((events & POLLIN) != 0) std::thread([state = state_] { state->run(); }).detach();
  });
}

}  // namespace sandlock::supervisor
