// Where overlayfs, as an ordinary user may mount it, differs from a plain file system.
#pragma once

#include <optional>

#include "broker/core/context.hpp"
#include "broker/files/wall.hpp"
#include "workspace/tree.hpp"

namespace sandlock::broker {

class LayerCalls {
 public:
  explicit LayerCalls(const Context& context) : context_(context), wall_(context.init) {}

  // Nothing if the call is to go on as it would have.
  std::optional<Verdict> answer(const Call& call);

 private:
  std::optional<Verdict> prepare_rename(const Call& call, bool has_folders);
  [[nodiscard]] bool would_mislead_git(const Call& call, bool has_folders) const;

  const Context& context_;
  Wall wall_;
  workspace::Time started_ = workspace::now();
};

}  // namespace sandlock::broker
