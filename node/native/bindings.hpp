#pragma once

#include <napi.h>

#include "client/site.hpp"

namespace sandlock::node {

using Info = const Napi::CallbackInfo&;

// A sandbox. A fresh one keeps its first connection until its command takes that over.
struct Place {
  Sandbox sandbox;
  client::Site::Opening opening;
  protocol::reply::Created created;

  client::Site& site() { return client::site_of(sandbox); }
  Fd dial() { return site().lasting() ? site().dial_lasting() : client::dial_created(created); }
};

void expose_sandboxes(Napi::Object exports);
void expose_processes(Napi::Object exports);
void expose_oversight(Napi::Object exports);

}  // namespace sandlock::node
