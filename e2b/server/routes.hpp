// The handlers. Each is called once the client is known, and throws what it refuses.
#pragma once

#include <string_view>

#include "e2b/http/exchange.hpp"
#include "e2b/server/fleet.hpp"

namespace sandlock::e2b {

// The REST API that manages sandboxes.
void serve_control(Exchange& exchange, Fleet& fleet);
// POST /process.Process/METHOD
void serve_process(Exchange& exchange, Guest& guest, const std::string& method);
// POST /filesystem.Filesystem/METHOD
void serve_filesystem(Exchange& exchange, Guest& guest, const std::string& method);
// GET and POST /files
void serve_download(Exchange& exchange, const Guest& guest);
void serve_upload(Exchange& exchange, const Guest& guest);

// Turns the body of a create request into a plan within the ceiling.
GuestPlan plan_guest(const Fields& request, const Policy& ceiling);
// The `timeout` of a request, in seconds.
std::chrono::seconds read_lifetime(const Fields& request);
// Throws unless each name and value can be in an environment.
TextMap checked_variables(TextMap variables);

// Routes one request, after checking who sent it.
class Router {
 public:
  Router(Fleet& fleet, std::string key, std::uint16_t port)
      : fleet_(fleet), key_(std::move(key)), port_(port) {}

  void operator()(Exchange& exchange, const std::function<void()>& vouch) const;

 private:
  void check_host(const Exchange& exchange) const;
  [[nodiscard]] std::shared_ptr<Guest> named_guest(const Exchange& exchange) const;
  [[nodiscard]] std::shared_ptr<Guest> signing_guest(const Exchange& exchange) const;
  [[nodiscard]] std::shared_ptr<Guest> authorized_guest(const Exchange& exchange) const;
  void route(Exchange& exchange, const std::function<void()>& vouch) const;

  Fleet& fleet_;
  std::string key_;
  std::uint16_t port_;
};

}  // namespace sandlock::e2b
