// The supervisor's hold on sandlock-proxy.
#pragma once

#include <string>
#include <vector>

#include "broker/core/context.hpp"
#include "plan/plan.hpp"
#include "protocol/proxy_messages.hpp"
#include "supervisor/secrets/vault.hpp"

namespace sandlock::supervisor {

class ProxyProcess {
 public:
  // Returns once it is confined and ready. Throws its error.
  ProxyProcess(const Policy& policy, const Vault& vault);
  ProxyProcess(const ProxyProcess&) = delete;
  ProxyProcess& operator=(const ProxyProcess&) = delete;
  ~ProxyProcess() { stop(); }

  // -1 once it has been reaped.
  [[nodiscard]] pid_t pid() const { return pid_; }
  void reaped(bool was_expected);
  [[nodiscard]] bool has_died() const { return has_died_; }
  void stop();

  [[nodiscard]] Fd control() const { return duplicate(control_.get()); }
  [[nodiscard]] const std::string& authority() const { return ready_.authority; }
  // Puts the certificates where the plan's variables say. `root` is as for open_inside.
  void write_trust(int root, const plan::Plan& plan);

 private:
  void set_up(const Policy& policy, const Vault& vault);

  Fd control_;
  pid_t pid_ = -1;
  bool has_died_ = false;
  protocol::proxy::Ready ready_;
};

// Those that the sandbox's clients will use. Adds a warning for each that cannot be gone through.
std::vector<broker::Gateway> find_gateways(plan::Plan& plan);

}  // namespace sandlock::supervisor
