#include "e2b/fleet/prepare.hpp"

#include "base/text.hpp"
#include "e2b/fleet/fleet.hpp"
#include "e2b/wire/notice.hpp"
#include "policy/http_rules.hpp"
#include "policy/image_reference.hpp"
#include "workspace/store.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::e2b {
namespace {

// The import of pyplot makes its list of fonts, which takes seconds.
constexpr const char* kPythonKernels = R"(set -e
python3 -m pip install --no-cache-dir --no-warn-script-location --disable-pip-version-check \
  ipykernel bash_kernel matplotlib pandas
python3 -m bash_kernel.install --user
python3 -c 'import matplotlib.pyplot')";
constexpr const char* kJavaScriptKernel = R"(set -e
npm install --global --no-audit --no-fund --cache /dev/shm/npm tslab
tslab install --user)";

bool succeeds(const Guest& guest, const char* script, bool is_shown = true) {
  const Stdio output = is_shown ? Stdio::inherit() : Stdio::null();
  const Command command{.argv = {"/bin/sh", "-c", script},
                        .cwd = guest.plan().places.home,
                        .out = output,
                        .err = output};
  return guest.sandbox().run(command).success();
}

void require_replaceable() {
  if (!workspace::Workspace::is_kept(kInterpreterTemplate)) return;
  const workspace::Record old = workspace::Workspace::open(kInterpreterTemplate).record();
  if (!old.is_snapshot) {
    throw PolicyError(
        cat("a kept workspace is named ", kInterpreterTemplate, "; discard it first"));
  }
  if (const auto above = workspace::names_standing_on(old.layer.path); !above.empty()) {
    throw PolicyError(cat("the present template is needed by ", workspace::name_some(above),
                          "; kill its sandboxes and delete its snapshots first"));
  }
}

}  // namespace

Policy policy_for_preparing(Policy policy) {
  if (policy.workdir || policy.chroot) {
    throw PolicyError("--prepare makes a template for any project; drop --workdir and --chroot");
  }
  if (policy.net_allow.empty()) policy.net_allow = hosts_opened_by_denials(policy);
  policy.net_allow.insert(policy.net_allow.end(),
                          {"pypi.org:443", "files.pythonhosted.org:443", "registry.npmjs.org:443"});
  return policy;
}

void prepare_template(const Planner& planner, const Template& base) {
  require_replaceable();
  Template source = base;
  if (!source.image && !source.snapshot) source.image = kHostImage;
  Guest guest(planner.plan(new_sandbox_id(), source, {}), std::make_shared<History>());
  if (!succeeds(guest, "python3 -m pip --version", /*is_shown=*/false)) {
    throw PolicyError(
        "the sandbox has no python3 with pip; install python3-pip, or add --image python:3.12");
  }
  if (!succeeds(guest, kPythonKernels)) {
    throw SandboxError(
        "pip could not install the kernels, so nothing has changed; another index needs "
        "--net-allow HOST:PORT and --env PIP_INDEX_URL");
  }
  const bool has_npm = succeeds(guest, "command -v npm", /*is_shown=*/false);
  const bool has_javascript = has_npm && succeeds(guest, kJavaScriptKernel);
  require_replaceable();
  if (workspace::Workspace::is_kept(kInterpreterTemplate)) discard_workspace(kInterpreterTemplate);
  guest.sandbox().snapshot(kInterpreterTemplate);
  guest.end();
  const char* why_not = has_npm ? "npm could not install its kernel" : "there is no npm";
  notice(cat(
      "the template ", kInterpreterTemplate, " is ready, for Python",
      has_javascript ? ", Bash and JavaScript" : cat(" and Bash; not JavaScript, as ", why_not)));
}

}  // namespace sandlock::e2b
