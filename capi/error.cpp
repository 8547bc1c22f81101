#include <string>

#include "capi/guard.hpp"

struct sandlock_error {
  int kind;
  std::string message;
};

namespace sandlock::capi {
namespace {

// For when not even an error can be made. Its message is short enough to need no heap.
sandlock_error* out_of_memory() noexcept {
  static sandlock_error error{SANDLOCK_ERROR_SANDBOX, "out of memory"};
  return &error;
}

sandlock_error* from_exception() {
  try {
    throw;
  } catch (const PolicyError& error) {
    return new sandlock_error{SANDLOCK_ERROR_POLICY, error.what()};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return new sandlock_error{SANDLOCK_ERROR_SANDBOX, error.what()};
  }
}

}  // namespace

void report(sandlock_error** error) noexcept {
  if (error == nullptr) return;
  try {
    *error = from_exception();
  } catch (const std::bad_alloc&) {
    *error = out_of_memory();
  }
}

}  // namespace sandlock::capi

int sandlock_error_kind(const sandlock_error* error) {
  return error == nullptr ? 0 : error->kind;
}

const char* sandlock_error_message(const sandlock_error* error) {
  return error == nullptr ? "" : error->message.c_str();
}

void sandlock_error_free(sandlock_error* error) {
  if (error != sandlock::capi::out_of_memory()) delete error;
}
