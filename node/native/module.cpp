// sandlock.node: the C++ library as promises. The package in src/ gives it a JavaScript shape.
#include "node/native/bindings.hpp"
#include "node/native/values.hpp"

namespace {

Napi::Object initialize(Napi::Env /*env*/, Napi::Object exports) {
  using namespace sandlock::node;
  expose_host(exports);
  expose_values(exports);
  expose_sandboxes(exports);
  expose_processes(exports);
  expose_oversight(exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(sandlock, initialize)
