// Why a request is refused.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace sandlock::e2b {

enum class Code : std::uint8_t {
  InvalidArgument,
  Unauthenticated,
  PermissionDenied,
  NotFound,
  Stalled,
  AlreadyExists,
  TooLarge,
  WrongMediaType,
  BadRange,
  ResourceExhausted,
  HeaderTooLarge,
  Unimplemented,
  Gone,
  DeadlineExceeded,
  DiskFull,
  Internal,  // stays last
};

class Failure : public std::runtime_error {
 public:
  Failure(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] Code code() const { return code_; }
  [[nodiscard]] int http_status() const;
  // The bodies that the REST routes and the Connect routes answer with.
  [[nodiscard]] std::string rest_json() const;
  [[nodiscard]] std::string connect_json() const;

 private:
  Code code_;
};

[[noreturn]] void refuse(const std::string& message);
// A 501 that names what was asked for.
[[noreturn]] void unsupported(const std::string& what);
// The exception in flight, as a Failure.
Failure current_failure();
// The SDKs recognise a sandbox that has ended by this text.
Failure sandbox_gone();

}  // namespace sandlock::e2b
