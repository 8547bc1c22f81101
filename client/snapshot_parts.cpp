#include "client/snapshot_parts.hpp"

#include "base/path.hpp"
#include "base/text.hpp"
#include "image/store.hpp"
#include "policy/checks.hpp"
#include "policy/image_reference.hpp"
#include "sandlock/error.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::client {

SnapshotParts snapshot_parts(const std::string& name) {
  check_sandbox_name(name);
  const auto snapshot = workspace::Workspace::open(name);
  const workspace::Record& record = snapshot.record();
  SnapshotParts parts{record.folder, record.root};
  if (record.root.empty()) return parts;
  const workspace::Plan plan = workspace::scan_layer(record, workspace::Side::Root);
  if (!plan.too_deep.empty()) throw SandboxError(describe_left_out(plan));
  parts.root_changes = plan.changes();
  return parts;
}

std::vector<std::string> image_references(const std::string& rootfs) {
  const image::Image image = image::for_sandbox(std::nullopt, rootfs).value();
  if (image.config.is_host) return {std::string(kHostImage)};
  for (image::Listed& listed : image::list()) {
    if (listed.id == last_name(parent_path(rootfs))) return std::move(listed.references);
  }
  return {};
}

}  // namespace sandlock::client
