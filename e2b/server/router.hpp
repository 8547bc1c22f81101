// Routes each request, after checking who sent it.
#pragma once

#include "e2b/server/access_log.hpp"
#include "e2b/server/routes.hpp"

namespace sandlock::e2b {

class Router {
 public:
  Router(Fleet& fleet, const Site& site, const AccessLog& log, std::string key)
      : fleet_(fleet), site_(site), log_(log), key_(std::move(key)) {}

  void handle(Exchange& exchange, const std::function<void()>& vouch);

 private:
  struct Visit {
    Exchange& exchange;
    const std::function<void()>& vouch;
    SandboxPort logged{};
  };

  void answer(Visit& visit);
  void route(Visit& visit);
  void to_control(Visit& visit);
  void to_guest(Visit& visit, const std::string& id) const;
  void to_port(Visit& visit, const SandboxPort& target) const;
  [[nodiscard]] std::shared_ptr<Lease> signing_lease(const Exchange& exchange) const;
  [[nodiscard]] std::shared_ptr<Lease> named_lease(const Exchange& exchange,
                                                   const std::string& id) const;

  Fleet& fleet_;
  const Site& site_;
  const AccessLog& log_;
  std::string key_;
  Replays replays_;
};

}  // namespace sandlock::e2b
