// How native work reaches JavaScript as promises, without holding up its event loop.
#pragma once

#include <napi.h>

#include <functional>
#include <memory>

#include "client/waiting.hpp"

namespace sandlock::node {

// The last part of some work, which makes its value on JavaScript's thread.
using Finish = std::function<Napi::Value(Napi::Env)>;
// Runs on another thread. If it throws, the promise is rejected.
using Work = std::function<Finish()>;

Napi::Value nothing(Napi::Env env);

// For what takes a short time. It runs in Node's own pool.
Napi::Promise in_pool(Napi::Env env, Work work);
// For what may take any time. One thread serves all of these: it calls `step` at first and whenever
// one of `watches` is ready, until that gives a Finish. They do not keep the process alive.
Napi::Promise when_ready(Napi::Env env, const client::Watches& watches, Work step);

// A PolicyError or a SandboxError of the package's.
Napi::Value error_from(Napi::Env env, const std::exception_ptr& thrown);

// Makes `call` a member of `exports`. What it throws becomes such an error.
void expose(Napi::Object exports, const char* name,
            std::function<Napi::Value(const Napi::CallbackInfo&)> call);

void expose_host(Napi::Object exports);

}  // namespace sandlock::node
