// The two calls that --as-project makes for the workload. Mounts and Landlock refuse both, so any
// other call, and any that the workload changes meanwhile, is left to the kernel.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/core/context.hpp"
#include "git/config_syntax.hpp"

namespace sandlock::broker {

class ProjectCalls {
 public:
  // Before the first command.
  explicit ProjectCalls(const Context& context);

  // Nothing unless the call is one of the two.
  [[nodiscard]] std::optional<Verdict> answer(const Call& call) const;

 private:
  struct OpenConfig {
    Fd folder;  // the host's, where the file can be written
    std::vector<git::Entry> first;
  };

  [[nodiscard]] std::optional<Verdict> list_parent(const Call& call) const;
  [[nodiscard]] std::optional<Verdict> replace_config(const Call& call) const;

  const Context& context_;
  std::vector<OpenConfig> configs_;
};

}  // namespace sandlock::broker
