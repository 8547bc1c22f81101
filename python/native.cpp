// sandlock._native: the C++ library as it is. The package gives it a Python shape, and does the
// open-ended waiting, so that signals and event loops behave as Python's own.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <unistd.h>

#include <array>
#include <exception>

#include "client/approval.hpp"
#include "client/job.hpp"
#include "client/requests.hpp"
#include "client/site.hpp"
#include "client/snapshot_parts.hpp"
#include "client/waiting.hpp"
#include "policy/lacking.hpp"
#include "policy/options.hpp"
#include "policy/units.hpp"
#include "sandlock/sandlock.hpp"

namespace nb = nanobind;

namespace sandlock {
namespace {

using Milliseconds = std::optional<std::int64_t>;

// Releases the GIL. An interpreter that is shutting down ends a daemon thread that asks for it
// back by unwinding its stack, which would abort the host; such a thread sleeps instead.
class Unlocked {
 public:
  Unlocked() { active = true; }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    active = false;
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

  static inline thread_local bool active = false;

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

template <class Call>
decltype(auto) unlocked(const Call& call) {
  const Unlocked released;
  return call();
}

using Unlock = nb::call_guard<Unlocked>;

// What starts a supervisor keeps the GIL, so that no Python thread changes the environment under
// it. Such calls, and destructors, give it up only to wait.
int poll_unlocked(pollfd* fds, nfds_t count, int timeout) {
  if (Unlocked::active) return poll(fds, count, timeout);
  return unlocked([&] { return poll(fds, count, timeout); });
}

std::string text(nb::handle bytes) {
  const auto checked = nb::cast<nb::bytes>(bytes);
  return {checked.c_str(), checked.size()};
}

std::vector<std::string> texts(nb::handle list) {
  std::vector<std::string> all;
  for (const nb::handle item : list) all.push_back(text(item));
  return all;
}

nb::bytes to_bytes(std::string_view value) {
  return nb::bytes(value.data(), value.size());
}

// As os.fsdecode does.
nb::object to_str(std::string_view value) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size goes with it
  PyObject* made = PyUnicode_DecodeFSDefaultAndSize(value.data(), std::ssize(value));
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

template <class Items, class Convert>
nb::list to_list(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

Process::Duration duration(Milliseconds count) {
  return count ? Process::Duration(*count) : std::nullopt;
}

nb::tuple change_fields(const Change& change) {
  return nb::make_tuple(to_str({&change.kind, 1}), to_str(change.path));
}

nb::dict outcome_fields(const Outcome& outcome) {
  nb::dict fields;
  fields["reason"] = static_cast<int>(outcome.reason);
  fields["exit_code"] = outcome.exit_code;
  fields["signal"] = outcome.signal;
  fields["status"] = outcome.status;
  fields["error"] = outcome.error.empty() ? nb::none() : to_str(outcome.error);
  fields["wall_ms"] = outcome.wall.count();
  fields["cpu_ms"] = outcome.cpu.count();
  fields["peak_memory_bytes"] = outcome.peak_memory_bytes;
  fields["denials"] = to_list(outcome.denials, [](const Denial& denial) {
    return nb::make_tuple(to_str(denial.operation), to_str(denial.target), to_str(denial.program),
                          denial.count, to_list(denial.allow, to_str), to_str(denial.guard));
  });
  fields["workspace"] = outcome.workspace.empty() ? nb::none() : to_str(outcome.workspace);
  fields["warnings"] = to_list(outcome.warnings, to_str);
  fields["changes"] = to_list(outcome.changes, change_fields);
  return fields;
}

nb::dict result_fields(const Result& result) {
  nb::dict fields = outcome_fields(result);
  fields["stdout"] = to_bytes(result.out);
  fields["stderr"] = to_bytes(result.err);
  fields["stdout_truncated"] = result.out_truncated;
  fields["stderr_truncated"] = result.err_truncated;
  fields["stages"] = to_list(result.stages, outcome_fields);
  return fields;
}

Stdio read_stdio(nb::handle pair) {
  return {static_cast<Stdio::Mode>(nb::cast<int>(pair[0])), nb::cast<int>(pair[1])};
}

// From sandlock._command.Command.
Command read_command(nb::handle from) {
  Command command{.argv = texts(from.attr("argv")),
                  .env = texts(from.attr("env")),
                  .timeout = duration(nb::cast<Milliseconds>(from.attr("timeout_ms"))),
                  .in = read_stdio(from.attr("stdin")),
                  .out = read_stdio(from.attr("stdout")),
                  .err = read_stdio(from.attr("stderr")),
                  .capture_limit = nb::cast<std::uint64_t>(from.attr("capture_limit")),
                  .parked = nb::cast<bool>(from.attr("parked")),
                  .max_cpu_time = duration(nb::cast<Milliseconds>(from.attr("max_cpu_ms")))};
  if (const nb::object cwd = from.attr("cwd"); !cwd.is_none()) command.cwd = text(cwd);
  if (const nb::object input = from.attr("input"); !input.is_none()) command.input = text(input);
  if (const nb::object size = from.attr("terminal"); !size.is_none()) {
    command.terminal = {nb::cast<int>(size[0]), nb::cast<int>(size[1])};
  }
  return command;
}

const Option& option_named(const char* name) {
  const Option* option = find_option(name);
  if (option == nullptr) throw nb::key_error(name);
  return *option;
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const bool policy = dynamic_cast<const PolicyError*>(&error) != nullptr;
    const nb::object type =
        nb::module_::import_("sandlock.exceptions").attr(policy ? "PolicyError" : "SandboxError");
    PyErr_SetObject(type.ptr(), to_str(error.what()).ptr());
  }
}

void bind_policy(nb::module_& module) {
  nb::class_<Policy>(module, "Policy")
      .def(nb::init<>())
      .def("same", [](const Policy& policy, const Policy& other) { return policy == other; })
      .def("set", [](Policy& policy, const char* name,
                     nb::handle value) { option_named(name).set(policy, text(value)); })
      .def("get", [](const Policy& policy, const char* name) {
        return to_list(option_named(name).get(policy), to_str);
      });
  module.def("options", [] {
    // In the order of ValueKind.
    constexpr std::array kKinds{"switch", "text",   "path", "path",     "variable", "mount",
                                "number", "number", "size", "duration", "action"};
    return to_list(policy_options(), [&](const Option& option) {
      return nb::make_tuple(to_str(option.name), kKinds.at(static_cast<size_t>(option.kind)),
                            option.is_list());
    });
  });
  module.def("lacking_options", [] {
    nb::list named;
    for (const LackingOption& option : lacking_options()) {
      if (option.name.empty()) continue;
      named.append(nb::make_tuple(to_str(option.name),
                                  to_str(describe_lacking(option.name, option.advice))));
    }
    return named;
  });
  module.def("describe_lacking", [](const char* name, const char* advice) {
    return to_str(describe_lacking(name, advice));
  });
  module.def("parse_size", [](const char* size) { return parse_size(size); });
  module.def("check_command", [](nb::handle from) { client::check_command(read_command(from)); });
  module.def("dry_run_policy", &dry_run_policy);
  module.def("load_profile",
             [](nb::handle name, const Policy& extra) { return load_profile(text(name), extra); });
  module.def("load_profile_file", [](nb::handle path, const Policy& extra) {
    return load_profile_file(text(path), extra);
  });
  module.def("list_profiles", [] { return to_list(list_profiles(), to_str); });
  module.def("confine", &confine_current_process);
  module.def("landlock_abi_version", &landlock_abi_version);
}

void bind_stored(nb::module_& module) {
  module.def("commit_workspace",
             [](nb::handle name) { unlocked([kept = text(name)] { commit_workspace(kept); }); });
  module.def("discard_workspace",
             [](nb::handle name) { unlocked([kept = text(name)] { discard_workspace(kept); }); });
  module.def("snapshot_workspace", [](nb::handle name, nb::handle snapshot) {
    return to_str(unlocked(std::bind_front(snapshot_workspace, text(name), text(snapshot))));
  });
  module.def("snapshot_parts", [](nb::handle name) {
    const auto parts = unlocked(std::bind_front(client::snapshot_parts, text(name)));
    return nb::make_tuple(to_str(parts.project), to_str(parts.rootfs),
                          to_list(parts.root_changes, change_fields));
  });
  module.def("image_references", [](nb::handle rootfs) {
    return to_list(client::image_references(text(rootfs)), to_str);
  });
  module.def("pull_image", [](nb::handle reference, nb::handle store) {
    const Image image = unlocked(
        [name = text(reference), folder = text(store)] { return pull_image(name, folder); });
    return nb::make_tuple(to_str(image.rootfs), to_list(image.entrypoint, to_str),
                          to_list(image.cmd, to_str), to_list(image.env, to_str),
                          to_str(image.working_dir));
  });
}

void bind_process(nb::module_& module) {
  nb::class_<Process>(module, "Process")
      .def("pid", &Process::pid, Unlock())
      .def("running", &Process::running, Unlock())
      .def("start", &Process::start, Unlock())
      .def("pause", &Process::pause, Unlock())
      .def("resume", &Process::resume, Unlock())
      .def("signal",
           [](Process& process, int number, int target) {
             unlocked([&] { process.signal(number, static_cast<SignalTarget>(target)); });
           })
      .def("resize", [](Process& process, int rows,
                        int cols) { unlocked([&] { process.resize({rows, cols}); }); })
      .def("foreground",
           [](Process& process) {
             const Foreground holder = unlocked([&] { return process.foreground(); });
             return nb::make_tuple(holder.pgid, holder.input_waiting);
           })
      .def("take", [](Process& process,
                      int stream) { return process.take(static_cast<StreamId>(stream)).release(); })
      .def("try_read",
           [](Process& process) {
             const auto chunk = process.read(duration(0));
             return chunk ? nb::object(to_bytes(*chunk)) : nb::object(nb::none());
           })
      .def("try_write",
           [](Process& process, const nb::bytes& data) {
             const std::string_view view(data.c_str(), data.size());
             return unlocked([&] { return process.write(view, duration(0)); });
           })
      .def("fd", [](const Process& process) { return process.fd(); })
      .def("stream_fd", [](const Process& process,
                           int stream) { return process.fd(static_cast<StreamId>(stream)); })
      .def(
          "poll", [](Process& process) { return process.poll() != nullptr; }, Unlock())
      .def(
          "request_end",
          [](Process& process, Milliseconds grace, bool timed_out) {
            process.request_end(duration(grace), timed_out);
          },
          nb::arg("grace_ms").none(), nb::arg("timed_out"), Unlock())
      .def("result",
           [](Process& process) {
             return result_fields(*unlocked([&] { return &process.wait(); }));
           })
      .def("terminate", [](Process& process) { process.terminate(); }, Unlock());
}

void bind_approval(nb::module_& module) {
  using client::Approval;
  nb::class_<Approval>(module, "Approval")
      .def("next",
           [](Approval& approval) {
             const auto asked = unlocked([&] { return approval.next(); });
             if (!asked) return nb::object(nb::none());
             const AccessRequest& access = asked->access;
             return nb::object(nb::make_tuple(asked->question, to_str(access.operation),
                                              to_str(access.target), to_str(access.program),
                                              access.pid, to_list(access.allow, to_str),
                                              to_str(access.sensitive)));
           })
      .def("answer", [](Approval& approval, std::uint64_t question,
                        int answer) { approval.answer(question, static_cast<Answer>(answer)); })
      .def("close", &Approval::close);
}

template <client::Wiring How>
Process submit_stages(nb::handle pairs) {
  std::list<Command> commands;
  std::vector<client::Step> steps;
  for (const nb::handle pair : pairs) {
    const nb::object sandbox = pair[0];
    const client::Site& site = client::site_of(nb::cast<Sandbox&>(sandbox));
    steps.push_back({site, commands.emplace_back(read_command(pair[1]))});
  }
  return Process(client::Job::submit(steps, How));
}

void bind_sandbox(nb::module_& module) {
  nb::class_<Sandbox>(module, "Sandbox")
      .def_static("start", [](const Policy& policy,
                              nb::handle name) { return Sandbox::start(policy, text(name)); })
      .def_static("per_command",
                  [](const Policy& policy, nb::handle name) {
                    return Sandbox::per_command(policy, text(name));
                  })
      .def_static("connect", [](nb::handle name) { return Sandbox::connect(text(name)); })
      .def("spawn", [](const Sandbox& sandbox,
                       nb::handle from) { return sandbox.spawn(read_command(from)); })
      .def("name", [](const Sandbox& sandbox) { return to_str(sandbox.name()); })
      .def("warnings", [](const Sandbox& sandbox) { return to_list(sandbox.warnings(), to_str); })
      .def("inspect",
           [](const Sandbox& sandbox) {
             return to_str(unlocked([&] { return sandbox.inspect(); }));
           })
      .def("on_approval",
           [](Sandbox& sandbox, const nb::callable& serve) {
             // Both this and what starts a supervisor hold the GIL.
             client::on_approval(
                 sandbox,
                 [serve](const std::shared_ptr<client::Approval>& approval) { serve(approval); });
           })
      .def("allow",
           [](Sandbox& sandbox, const Policy& rules) {
             return to_list(unlocked([&] { return sandbox.allow(rules); }), to_str);
           })
      .def("revoke",
           [](Sandbox& sandbox, const Policy& rules) {
             return to_list(unlocked([&] { return sandbox.revoke(rules); }), to_str);
           })
      .def("snapshot",
           [](Sandbox& sandbox, nb::handle name) {
             return to_str(unlocked([&, wanted = text(name)] { return sandbox.snapshot(wanted); }));
           })
      .def(
          "request_kill",
          [](Sandbox& sandbox, Milliseconds grace) {
            client::check_grace(duration(grace));
            client::site_of(sandbox).request_close(false, duration(grace), /*orderly=*/true);
          },
          nb::arg("grace_ms").none(), Unlock())
      .def("pause", &Sandbox::pause, Unlock())
      .def("resume", &Sandbox::resume, Unlock())
      .def("fd", &Sandbox::fd)
      .def("poll",
           [](Sandbox& sandbox) {
             const Outcome* outcome = unlocked([&] { return sandbox.poll(); });
             if (outcome == nullptr) return nb::object(nb::none());
             return nb::object(outcome_fields(*outcome));
           })
      .def(
          "request_close",
          [](Sandbox& sandbox, bool success, Milliseconds grace) {
            sandbox.request_close(success, duration(grace));
          },
          nb::arg("success"), nb::arg("grace_ms").none(), Unlock());

  module.def("submit", submit_stages<client::Wiring::Chain>);
  module.def("gather", submit_stages<client::Wiring::Gather>);
  module.def("list_sandboxes", [] {
    return to_list(unlocked(list_sandboxes), [](const SandboxInfo& info) {
      return nb::make_tuple(to_str(info.name), info.pid, info.supervisor_pid, to_str(info.state),
                            to_list(info.command, to_str), to_str(info.started_at), info.tty,
                            info.processes);
    });
  });
}

}  // namespace
}  // namespace sandlock

NB_MODULE(_native, module) {
  // A host may exit with handles alive; their sandboxes end with it.
  nb::set_leak_warnings(false);
  sandlock::client::set_poll_function(sandlock::poll_unlocked);
  nb::register_exception_translator(sandlock::translate_error);
  module.attr("VERSION") = SANDLOCK_VERSION;
  module.attr("DEFAULT_CAPTURE_LIMIT") = sandlock::kDefaultCaptureLimit;
  sandlock::bind_policy(module);
  sandlock::bind_stored(module);
  sandlock::bind_process(module);
  sandlock::bind_approval(module);
  sandlock::bind_sandbox(module);
}
