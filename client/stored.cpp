// What outlives a sandbox: workspaces, snapshots and images.
#include "base/path.hpp"
#include "base/text.hpp"
#include "client/site.hpp"
#include "image/store.hpp"
#include "sandlock/sandbox.hpp"
#include "workspace/still.hpp"

namespace sandlock {
namespace {

std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

}  // namespace

std::string Sandbox::snapshot(const std::string& name) {
  return workspace::take_snapshot(site_->name(), site_->dial_lasting(), unless_empty(name));
}

Sandbox Sandbox::fork(const std::string& name) {
  Policy policy = site_->policy();
  if (policy == Policy()) {
    throw PolicyError("fork needs a sandbox from `start` that has a workspace; use `snapshot`");
  }
  policy.from_snapshot = snapshot();
  policy.workspace.reset();
  policy.image.reset();  // its tag may have moved
  if (policy.on_exit != BranchAction::Abort) policy.on_exit = BranchAction::Defer;
  if (policy.on_error != BranchAction::Abort) policy.on_error.reset();
  return start(policy, name);
}

void commit_workspace(const std::string& name) {
  workspace::Workspace kept = workspace::Workspace::open(name);
  try {
    if (!kept.commit()) throw SandboxError("only part of it was applied");
  } catch (const SandboxError& error) {
    throw SandboxError(cat(error.what(), "; ", kept.advice()));
  }
}

void discard_workspace(const std::string& name) {
  workspace::Workspace::discard(name, /*force=*/false);
}

std::string snapshot_workspace(const std::string& name, const std::string& snapshot) {
  return workspace::take_snapshot(name, {}, unless_empty(snapshot));
}

Image pull_image(const std::string& reference, const std::string& store) {
  const image::Image pulled = image::obtain(
      reference, {.store = unless_empty(store), .program = real_path(client::find_program())});
  const image::Config& config = pulled.config;
  return {pulled.reference(), pulled.rootfs(), config.entrypoint,
          config.cmd,         config.env,      config.working_dir};
}

}  // namespace sandlock
