#include "node/native/host.hpp"

#include <optional>

#include "node/native/watcher.hpp"
#include "sandlock/error.hpp"

namespace sandlock::node {
namespace {

// What each JavaScript thread that loads the package has.
struct Host {
  Napi::FunctionReference make_error;
  Napi::ThreadSafeFunction mailbox;
  std::optional<Watcher> watcher;  // from the first wait
};

Host& host_of(Napi::Env env) {
  return *env.GetInstanceData<Host>();
}

// Empty if there is nothing to deliver yet. `work` is let go here, where what it owns may block.
Finish attempt(Work& work) {
  Finish finish;
  try {
    finish = work();
  } catch (const std::exception&) {
    finish = [thrown = std::current_exception()](Napi::Env) -> Napi::Value {
      std::rethrow_exception(thrown);
    };
  }
  if (finish) work = nullptr;
  return finish;
}

void settle(Napi::Env env, const Napi::Promise::Deferred& promise, const Finish& finish) try {
  try {
    promise.Resolve(finish(env));
  } catch (const std::exception&) {
    promise.Reject(error_from(env, std::current_exception()));
  }
} catch (const Napi::Error&) {  // NOLINT(bugprone-empty-catch): this worker is being terminated
}

class PoolWork : public Napi::AsyncWorker {
 public:
  PoolWork(const Napi::Promise::Deferred& promise, Work work)
      : AsyncWorker(promise.Env(), "sandlock"), promise_(promise), work_(std::move(work)) {}

  void Execute() override { finish_ = attempt(work_); }
  void OnOK() override { settle(Env(), promise_, finish_); }

 private:
  Napi::Promise::Deferred promise_;
  Work work_;
  Finish finish_;
};

}  // namespace

Napi::Value nothing(Napi::Env env) {
  return env.Undefined();
}

Napi::Promise in_pool(Napi::Env env, Work work) {
  const Napi::Promise::Deferred promise(env);
  (new PoolWork(promise, std::move(work)))->Queue();  // it deletes itself
  return promise.Promise();
}

Napi::Promise when_ready(Napi::Env env, const client::Watches& watches, Work step) {
  Host& host = host_of(env);
  const Napi::Promise::Deferred promise(env);
  if (!host.watcher) host.watcher.emplace();
  host.watcher->add(watches, [&host, promise, step = std::move(step)]() mutable {
    Finish finish = attempt(step);
    if (!finish) return false;
    host.mailbox.NonBlockingCall(
        [promise, finish = std::move(finish)](Napi::Env there, Napi::Function) {
          if (there != nullptr) settle(there, promise, finish);
        });
    return true;
  });
  return promise.Promise();
}

Napi::Value error_from(Napi::Env env, const std::exception_ptr& thrown) {
  const auto make = [&](bool is_of_policy, const char* message) {
    return host_of(env).make_error.Call(
        {Napi::Boolean::New(env, is_of_policy), Napi::String::New(env, message)});
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Napi::Error& error) {
    return error.Value();
  } catch (const PolicyError& error) {
    return make(true, error.what());
  } catch (const std::exception& error) {
    return make(false, error.what());
  }
}

void expose(Napi::Object exports, const char* name,
            std::function<Napi::Value(const Napi::CallbackInfo&)> call) {
  const auto guarded = [call = std::move(call)](const Napi::CallbackInfo& info) {
    try {
      return call(info);
    } catch (const std::exception&) {
      throw Napi::Error(info.Env(), error_from(info.Env(), std::current_exception()));
    }
  };
  exports.Set(name, Napi::Function::New(exports.Env(), guarded, name));
}

void expose_host(Napi::Object exports) {
  Napi::Env env = exports.Env();
  auto* host = new Host;
  env.SetInstanceData(host);
  host->mailbox = Napi::ThreadSafeFunction::New(env, Napi::Function(), "sandlock", 0, 1);
  host->mailbox.Unref(env);
  // Hooks run in reverse, so the thread is gone before the mailbox is.
  env.AddCleanupHook([host] { host->watcher.reset(); });

  expose(exports, "makeErrorsWith", [host](const Napi::CallbackInfo& info) {
    host->make_error = Napi::Persistent(info[0].As<Napi::Function>());
    return nothing(info.Env());
  });
  expose(exports, "keepAlive", [host](const Napi::CallbackInfo& info) {
    info[0].ToBoolean() ? host->mailbox.Ref(info.Env()) : host->mailbox.Unref(info.Env());
    return nothing(info.Env());
  });
}

}  // namespace sandlock::node
