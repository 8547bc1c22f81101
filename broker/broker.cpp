#include "broker/broker.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <thread>

#include "base/signals.hpp"
#include "base/text.hpp"
#include "base/uapi.hpp"
#include "broker/core/dispatcher.hpp"
#include "broker/explainer.hpp"
#include "broker/files/file_broker.hpp"
#include "broker/layer_calls.hpp"
#include "broker/metadata.hpp"
#include "broker/net/sockets.hpp"
#include "broker/net/unix_bind.hpp"
#include "broker/processes.hpp"
#include "broker/project_calls.hpp"
#include "confine/path_calls.hpp"
#include "confine/syscalls.hpp"

namespace sandlock::broker {
namespace {

bool has_no_callers_left(int listener) {
  pollfd state{listener, POLLIN, 0};
  return poll(&state, 1, 0) > 0 && (state.revents & POLLHUP) != 0;
}

bool opens_unchecked(const Context& context, const Call& call) {
  static const int open = confine::syscall_number("open");
  if (call.number() != open && call.number() != SYS_openat) return false;
  const std::uint64_t flags = call.argument(call.number() == open ? 1 : 2);
  return std::ranges::any_of(confine::refused_open_flags(context.filter_traits),
                             [&](const auto& way) { return (flags & way.mask) == way.flags; });
}

}  // namespace

struct Broker::State {
  Context context;
  std::unique_ptr<AllowedSockets> allowed_sockets;
  std::shared_ptr<CallSource> source;
  std::optional<WritableInodes> writable;
  std::optional<Explainer> explainer;
  std::optional<ProjectCalls> project;
  std::unique_ptr<LayerCalls> layers;
  std::unique_ptr<FileBroker> files;
  Routes file_routes;
  std::shared_ptr<OwnPorts> own_ports = std::make_shared<OwnPorts>();

  [[nodiscard]] Verdict on_path_call(const Call& call) const;
  void run();
};

Verdict Broker::State::on_path_call(const Call& call) const {
  if (opens_unchecked(context, call)) return Verdict::error(EACCES);
  if (const auto verdict = project ? project->answer(call) : std::nullopt) return *verdict;
  if (const auto verdict = layers ? layers->answer(call) : std::nullopt) return *verdict;
  if (explainer) explainer->observe(call);
  const Routes::Handler* handler = file_routes.find(call);
  if (handler == nullptr) return files ? Verdict::error(ENOSYS) : Verdict::proceed();
  try {
    return (*handler)(call);
  } catch (const CallError& failure) {
    // The wall or a mount may have refused what the judge let pass.
    const bool is_refusal =
        failure.error == EACCES || failure.error == EROFS || failure.error == EXDEV;
    if (explainer && is_refusal && !call.was_recorded()) explainer->record_refusals(call);
    throw;
  }
}

void Broker::State::run() {
  mask_all_signals(true);
  // It acts for the workload, so it must have no more rights than the workload has.
  drop_broker_privileges(context);
  const int listener = source->listener.get();
  // Caller and broker then take turns on one core.
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);

  Routes routes;
  const Routes::Handler path_handler = std::bind_front(&State::on_path_call, this);
  if (project) routes.add(cat(confine::kRenameCalls, " openat"), path_handler);
  if (layers) routes.add(confine::kLayerCalls, path_handler);
  if (explainer) explainer->add_refusals(routes);
  if (explainer || files) {
    routes.add(cat(confine::kPathCalls, ' ', confine::kLookupCalls), path_handler);
  }
  if (files) {
    files->add_routes(file_routes);
    routes.add(cat(confine::kPlaceCalls, " rt_sigaction"), path_handler);
  }
  add_metadata_routes(routes, context, *writable, files.get());
  add_process_routes(routes, context);
  const Sockets sockets(routes, context, *allowed_sockets, *own_ports, files.get());
  Dispatcher dispatcher(routes);

  for (;;) {
    seccomp_notif notice{};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) != 0) {
      if (has_no_callers_left(listener)) return await_later_answers();
      continue;
    }
    dispatcher.answer(Call(source, notice));
  }
}

Broker::Broker(const Policy& policy, Context context, std::shared_ptr<Oversight> oversight) {
  const int namespaces = confine::namespace_flags(context.view);
  auto allowed = std::make_unique<AllowedSockets>(policy);
  CallSource source{.oversight = std::move(oversight),
                    .takes_fds = context.enforcement.host().takes_fds,
                    .own_mounts = (namespaces & CLONE_NEWNS) != 0,
                    .own_pids = (namespaces & CLONE_NEWPID) != 0};
  state_ = std::make_shared<State>(State{std::move(context), std::move(allowed),
                                         std::make_shared<CallSource>(std::move(source))});
}

void Broker::attach(InitHandles init) {
  state_->context.init = std::move(init);
  const auto rules = state_->source->oversight->rules();
  state_->writable.emplace(rules->files().grants(), state_->context.init.root.get());
  Context& context = state_->context;
  if (context.brokered) {
    if (!context.init.empty_folder) {
      context.init.empty_folder = open_path(context.brokered->empty_folder, O_PATH);
    }
    state_->files = std::make_unique<FileBroker>(context, rules);
    state_->source->resolve = [&lookup = state_->files->lookup](const Call& call, int folder,
                                                                const std::string& path,
                                                                bool follow) {
      return lookup.find(call, folder, path, follow ? Last::Follow : Last::Keep).file;
    };
  }
  if ((context.filter_traits & confine::kProject) != 0) state_->project.emplace(context);
  if (!context.view.overlays.empty()) state_->layers = std::make_unique<LayerCalls>(context);
  if ((context.filter_traits & confine::kTrapPaths) != 0) {
    state_->explainer.emplace(context, *rules);
  }
}

AllowedSockets& Broker::allowed_sockets() {
  return *state_->allowed_sockets;
}

std::shared_ptr<OwnPorts> Broker::own_ports() const {
  return state_->own_ports;
}

void Broker::serve(Fd listener) {
  if (has_no_callers_left(listener.get())) return;
  state_->source->listener = std::move(listener);
  std::thread([state = state_] { state->run(); }).detach();
}

}  // namespace sandlock::broker
