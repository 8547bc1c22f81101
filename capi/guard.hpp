// No exception crosses the C API.
#pragma once

#include <string_view>
#include <type_traits>

#include "sandlock/error.hpp"
#include "sandlock/sandlock.h"

namespace sandlock::capi {

// Turns the exception in flight into `*error`.
void report(sandlock_error** error) noexcept;

// What `call` returns; if it throws, null or -1.
template <class Call>
auto guard(sandlock_error** error, const Call& call) noexcept -> decltype(call()) {
  try {
    return call();
  } catch (...) {
    report(error);
  }
  if constexpr (std::is_pointer_v<decltype(call())>) {
    return nullptr;
  } else {
    return -1;
  }
}

// An argument that must not be null.
template <class Type>
Type* given(Type* pointer, std::string_view what) {
  if (pointer == nullptr) throw PolicyError(std::string(what) + " is NULL");
  return pointer;
}

}  // namespace sandlock::capi
