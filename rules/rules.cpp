#include "rules/rules.hpp"

#include <algorithm>

#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "policy/options.hpp"

namespace sandlock::rules {
namespace {

constexpr const char* kAbstractScope = "abstract-unix-socket-scope";

}  // namespace

std::vector<std::string> Remedy::arguments() const {
  const Option& described = *find_option(option);
  const std::string flag(split(described.flags, ',').front());
  if (described.kind == ValueKind::Switch) return {flag};
  return {flag, value};
}

Rules::Rules(const Policy& policy, ResolvedPaths paths, bool is_literal)
    : files_(std::move(paths.grants), std::move(paths.denied), std::move(paths.excepted)),
      network_(policy, is_literal),
      http_(policy, is_literal),
      sockets_(std::move(paths.sockets)),
      open_abstract_(std::ranges::count(policy.disable, kAbstractScope) > 0),
      needs_{.sends = network_.connects() || network_.opens_ports() || network_.is_local() ||
                      !policy.unix_allow.empty() || has_adjustable_network(policy),
             .receives = network_.steers_dns() || has_adjustable_network(policy) ||
                         (policy.audit && network_.resolves_any_name()),
             .paths = records_files(policy),
             .names = network_.is_private(),
             .affinity = !policy.cpu_cores.empty()} {}

Decision Rules::decide(const Access& access) const {
  // Or the sandbox could stand in for a server that has stopped, and be sent the value.
  const auto on_port = [this](const auto& listener) {
    const bool is_taken =
        listener.transport == Transport::Tcp && http_.sends_values_to_loopback(listener.local.port);
    return is_taken ? Decision::deny() : network_.decide(listener);
  };
  return std::visit(Overloaded{[&](const Bind& bind) { return on_port(bind); },
                               [&](const Listen& listen) { return on_port(listen); },
                               [this](const Request& request) { return http_.decide(request); },
                               [this](const PathAccess& path) { return files_.decide(path); },
                               [this](const UnixConnect& socket) { return decide_unix(socket); },
                               [this](const auto& other) { return network_.decide(other); }},
                    access);
}

Decision Rules::decide_unix(const UnixConnect& access) const {
  if (access.own) return Decision::allow();
  if (access.path.starts_with('@')) return open_abstract_ ? Decision::allow() : Decision::deny();
  if (access.control) return Decision::deny();  // it would run any command
  const bool granted = std::ranges::count(sockets_, access.granted_as.value_or(access.path)) > 0;
  return granted ? Decision::allow() : Decision::deny(Remedy{"unix_allow", access.path});
}

Decision Rules::within(const Rules& ceiling) const {
  if (Decision files = files_.within(ceiling.files_); !files.allowed()) return files;
  if (Decision network = network_.within(ceiling.network_); !network.allowed()) return network;
  for (const std::string& path : sockets_) {
    if (Decision socket = ceiling.decide_unix({path}); !socket.allowed()) return socket;
  }
  if (open_abstract_ && !ceiling.open_abstract_) {
    return Decision::deny(Remedy{"disable", kAbstractScope});
  }
  return Decision::allow();
}

}  // namespace sandlock::rules
