#include "node/native/values.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "client/requests.hpp"
#include "policy/profile/draft.hpp"
#include "protocol/values.hpp"

namespace sandlock::node {
namespace {

// A handle holds descriptors, of which the collector knows nothing. This makes it come in time.
constexpr std::int64_t kWeightOfHandle = 512 << 10;

std::vector<std::string> texts_of(Napi::Value value) {
  const auto list = value.As<Napi::Array>();
  std::vector<std::string> texts;
  texts.reserve(list.Length());
  for (std::uint32_t at = 0; at < list.Length(); ++at) texts.push_back(text_of(list.Get(at)));
  return texts;
}

// Node marks its own streams close-on-exec and may make them non-blocking. Its own children get
// them without either.
Stdio inherited(int stream) {
  fcntl(stream, F_SETFD, 0);
  fcntl(stream, F_SETFL, fcntl(stream, F_GETFL) & ~O_NONBLOCK);
  return Stdio::inherit();
}

Stdio stdio_of(Napi::Value value, int stream) {
  if (value.IsNumber()) return Stdio::descriptor(value.ToNumber().Int32Value());
  const std::string mode = text_of(value);
  if (mode == "inherit") return inherited(stream);
  if (mode == "pipe") return Stdio::piped();
  if (mode == "ignore") return Stdio::null();
  if (mode == "capture") return Stdio::capture();
  throw PolicyError("a stream is 'pipe', 'inherit', 'ignore', 'capture' or a descriptor");
}

// The bytes are not copied, since that could take long.
Napi::Value buffer_of(Napi::Env env, std::string bytes) {
  const auto owned = std::make_shared<std::string>(std::move(bytes));
  return Napi::Buffer<char>::NewOrCopy(env, owned->data(), owned->size(),
                                       [owned](Napi::Env, char*) {});
}

}  // namespace

std::string text_of(Napi::Value value) {
  if (!value.IsString()) throw PolicyError("expected a string");
  return value.As<Napi::String>();
}

Process::Duration duration_of(Napi::Value milliseconds) {
  if (milliseconds.IsUndefined()) return std::nullopt;
  return std::chrono::milliseconds(milliseconds.As<Napi::Number>().Int64Value());
}

Policy policy_of(Napi::Value settings) {
  profile::Draft draft;
  const auto pairs = settings.As<Napi::Array>();
  for (std::uint32_t at = 0; at < pairs.Length(); ++at) {
    const std::vector<std::string> pair = texts_of(pairs.Get(at));
    draft.set(pair.at(0), pair.at(1));
  }
  return draft.resolve().policy;
}

Command command_of(Napi::Value value) {
  const auto from = value.As<Napi::Object>();
  Command command{.argv = texts_of(from.Get("argv")),
                  .env = texts_of(from.Get("env")),
                  .timeout = duration_of(from.Get("timeout")),
                  .in = stdio_of(from.Get("stdin"), STDIN_FILENO),
                  .out = stdio_of(from.Get("stdout"), STDOUT_FILENO),
                  .err = stdio_of(from.Get("stderr"), STDERR_FILENO),
                  .max_cpu_time = duration_of(from.Get("maxCpuTime"))};
  if (const Napi::Value cwd = from.Get("cwd"); !cwd.IsUndefined()) command.cwd = text_of(cwd);
  if (const Napi::Value limit = from.Get("captureLimit"); !limit.IsUndefined()) {
    command.capture_limit = limit.As<Napi::Number>().Int64Value();
  }
  if (const Napi::Value input = from.Get("input"); !input.IsUndefined()) {
    const auto bytes = input.As<Napi::Buffer<char>>();
    command.input.emplace(bytes.Data(), bytes.Length());
  }
  if (const Napi::Value rows = from.Get("rows"); !rows.IsUndefined()) {
    command.terminal = {rows.ToNumber().Int32Value(), from.Get("cols").ToNumber().Int32Value()};
  }
  client::check_command(command);
  return command;
}

Finish give_text(std::string text) {
  return [text = std::move(text)](Napi::Env env) { return Napi::String::New(env, text); };
}

Finish give_texts(std::vector<std::string> texts) {
  return [texts = std::move(texts)](Napi::Env env) {
    auto list = Napi::Array::New(env);
    for (const std::string& text : texts) list.Set(list.Length(), text);
    return list;
  };
}

Finish give_result(Result result) {
  std::string outcome = protocol::display(protocol::write_outcome(result));
  return [outcome = std::move(outcome),
          kept = std::make_shared<Result>(std::move(result))](Napi::Env env) {
    auto fields = Napi::Object::New(env);
    fields.Set("outcome", outcome);
    fields.Set("success", kept->success());
    fields.Set("stdout", buffer_of(env, std::move(kept->out)));
    fields.Set("stderr", buffer_of(env, std::move(kept->err)));
    fields.Set("stdoutTruncated", kept->out_truncated);
    fields.Set("stderrTruncated", kept->err_truncated);
    return fields;
  };
}

Finish give_handle(Held object) {
  return [object = std::move(object)](Napi::Env env) {
    // This throws in a worker that is being terminated, and the object must then go too.
    auto held = std::make_unique<Held>(object);
    const auto handle = Napi::External<Held>::New(env, held.get(), [](Napi::Env there, Held* done) {
      const std::unique_ptr<Held> owned(done);
      if (*owned) Napi::MemoryManagement::AdjustExternalMemory(there, -kWeightOfHandle);
    });
    static_cast<void>(held.release());  // NOLINT(bugprone-unused-return-value): it is the handle's
    Napi::MemoryManagement::AdjustExternalMemory(env, kWeightOfHandle);
    return handle;
  };
}

Held held_by(Napi::Value handle) {
  const Held& held = *handle.As<Napi::External<Held>>().Data();
  if (!held) throw SandboxError("it has been closed");
  return held;
}

void expose_values(Napi::Object exports) {
  expose(exports, "release", [](const Napi::CallbackInfo& info) {
    Held held = std::exchange(*info[0].As<Napi::External<Held>>().Data(), nullptr);
    if (held) Napi::MemoryManagement::AdjustExternalMemory(info.Env(), -kWeightOfHandle);
    return in_pool(info.Env(), [held = std::move(held)] { return nothing; });
  });
}

}  // namespace sandlock::node
