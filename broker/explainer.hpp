// For --explain and --audit: working out which calls the kernel will refuse, and recording them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "broker/core/context.hpp"
#include "broker/core/routes.hpp"
#include "explain/path_use.hpp"

namespace sandlock::broker {

class Explainer {
 public:
  // Before the first command.
  Explainer(const Context& context, const rules::Rules& rules);

  // For a call that takes paths. It decides nothing.
  void observe(const Call& call) const;
  // The part of that which a broker that opens the files needs only at times. False if there are
  // none.
  bool record_refusals(const Call& call) const;  // NOLINT(modernize-use-nodiscard)
  // For the calls that the filter would refuse.
  void add_refusals(Routes& routes) const;

 private:
  [[nodiscard]] confine::Cover find_guard(const Call& call, const explain::PathUse& use) const;
  [[nodiscard]] std::optional<rules::Decision> find_refusal(const Call& call,
                                                            const explain::PathUse& use) const;
  void observe_covered(const Call& call) const;

  const Context& context_;
  std::map<std::string, FileId> granted_files_;
};

}  // namespace sandlock::broker
