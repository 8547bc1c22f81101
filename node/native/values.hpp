// Between the library's values and JavaScript's. src/native.ts has their types.
#pragma once

#include "node/native/host.hpp"
#include "sandlock/sandbox.hpp"

namespace sandlock::node {

std::string text_of(Napi::Value value);
Process::Duration duration_of(Napi::Value milliseconds);
// From pairs of a name and a value.
Policy policy_of(Napi::Value settings);
// It is checked.
Command command_of(Napi::Value value);

Finish give_text(std::string text);
Finish give_texts(std::vector<std::string> texts);
Finish give_result(Result result);

// What JavaScript holds of a native object, until it lets go or the handle is collected.
using Held = std::shared_ptr<void>;
Finish give_handle(Held object);
// Throws if it was let go.
Held held_by(Napi::Value handle);
template <class Object>
std::shared_ptr<Object> object_of(Napi::Value handle) {
  return std::static_pointer_cast<Object>(held_by(handle));
}

void expose_values(Napi::Object exports);

}  // namespace sandlock::node
