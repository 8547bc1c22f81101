// Sandboxes and processes.
#include "capi/guard.hpp"
#include "capi/handles.hpp"

using sandlock::Sandbox;
using sandlock::capi::given;
using sandlock::capi::guard;

namespace {

sandlock::Policy resolved(const sandlock_policy* policy) {
  return given(policy, "the policy")->draft.resolve().policy;
}

const char* or_empty(const char* name) {
  return name == nullptr ? "" : name;
}

sandlock::Process& process_of(sandlock_process* process) {
  return given(process, "the process")->process;
}

}  // namespace

sandlock_sandbox* sandlock_sandbox_per_command(const sandlock_policy* policy, const char* name,
                                               sandlock_error** error) {
  return guard(error, [&] {
    return new sandlock_sandbox{Sandbox::per_command(resolved(policy), or_empty(name))};
  });
}

sandlock_sandbox* sandlock_sandbox_start(const sandlock_policy* policy, const char* name,
                                         sandlock_error** error) {
  return guard(error, [&] {
    return new sandlock_sandbox{Sandbox::start(resolved(policy), or_empty(name))};
  });
}

sandlock_sandbox* sandlock_sandbox_connect(const char* name, sandlock_error** error) {
  return guard(error,
               [&] { return new sandlock_sandbox{Sandbox::connect(given(name, "the name"))}; });
}

const char* sandlock_sandbox_name(const sandlock_sandbox* sandbox) {
  return sandbox == nullptr ? "" : sandbox->sandbox.name().c_str();
}

const char* sandlock_sandbox_warning(const sandlock_sandbox* sandbox, size_t index) {
  if (sandbox == nullptr || index >= sandbox->sandbox.warnings().size()) return nullptr;
  return sandbox->sandbox.warnings()[index].c_str();
}

sandlock_result* sandlock_sandbox_close(sandlock_sandbox* sandbox, int success,
                                        sandlock_error** error) {
  return guard(error, [&] {
    return new sandlock_result({given(sandbox, "the sandbox")->sandbox.close(success != 0)});
  });
}

void sandlock_sandbox_free(sandlock_sandbox* sandbox) {
  delete sandbox;
}

sandlock_result* sandlock_run(sandlock_sandbox* sandbox, const sandlock_command* command,
                              sandlock_error** error) {
  return guard(error, [&] {
    const sandlock::Command& wanted = given(command, "the command")->command;
    return new sandlock_result(given(sandbox, "the sandbox")->sandbox.run(wanted));
  });
}

sandlock_process* sandlock_spawn(sandlock_sandbox* sandbox, const sandlock_command* command,
                                 sandlock_error** error) {
  return guard(error, [&] {
    const sandlock::Command& wanted = given(command, "the command")->command;
    return new sandlock_process{given(sandbox, "the sandbox")->sandbox.spawn(wanted)};
  });
}

int sandlock_process_pid(const sandlock_process* process) {
  return process == nullptr ? 0 : process->process.pid();
}

int sandlock_process_take(sandlock_process* process, int stream, sandlock_error** error) {
  return guard(error, [&] {
    if (stream < 0 || stream > 2) throw sandlock::PolicyError("a stream is 0, 1 or 2");
    sandlock::Descriptor taken = process_of(process).take(static_cast<sandlock::StreamId>(stream));
    if (!taken) throw sandlock::PolicyError("that stream is no pipe, or was taken or closed");
    return taken.release();
  });
}

int sandlock_process_signal(sandlock_process* process, int signal, sandlock_error** error) {
  return guard(error, [&] {
    process_of(process).signal(signal);
    return 0;
  });
}

int sandlock_process_resize(sandlock_process* process, int rows, int cols, sandlock_error** error) {
  return guard(error, [&] {
    process_of(process).resize({rows, cols});
    return 0;
  });
}

int sandlock_process_end(sandlock_process* process, int64_t grace_ms, sandlock_error** error) {
  return guard(error, [&] {
    if (grace_ms < -1) throw sandlock::PolicyError("a grace is zero or more, or -1");
    using Duration = sandlock::Process::Duration;
    process_of(process).request_end(grace_ms == -1 ? Duration() : Duration(grace_ms));
    return 0;
  });
}

sandlock_result* sandlock_process_wait(sandlock_process* process, sandlock_error** error) {
  return guard(error, [&] { return new sandlock_result(process_of(process).wait()); });
}

int sandlock_process_fd(const sandlock_process* process, sandlock_error** error) {
  return guard(error, [&] { return given(process, "the process")->process.fd(); });
}

int sandlock_process_poll(sandlock_process* process, sandlock_error** error) {
  return guard(error, [&] { return process_of(process).poll() == nullptr ? 0 : 1; });
}

void sandlock_process_free(sandlock_process* process) {
  delete process;
}
