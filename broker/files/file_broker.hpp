// The guards and private places without mounts. The broker follows each path itself, judges the
// very file that it got, and has the wall act on that file. It takes one call at a time, so the
// workload cannot rename anything between the verdict and the act.
#pragma once

#include <memory>

#include "broker/core/routes.hpp"
#include "broker/files/caches.hpp"
#include "broker/files/judge.hpp"
#include "broker/files/lookup.hpp"
#include "broker/files/steering.hpp"
#include "broker/files/terminals.hpp"

namespace sandlock::broker {

struct FileBroker {
  // Before the first command.
  FileBroker(const Context& given, std::shared_ptr<const rules::Rules> rules);

  void add_routes(Routes& routes);
  // Throws CallError. An empty path, where `flags` has AT_EMPTY_PATH, stands for the folder itself.
  [[nodiscard]] Found find(const Call& call, PathArguments where, Last last, int flags = 0) const;

  const Context& context;
  const std::shared_ptr<const rules::Rules> first_rules;  // the workload's own Landlock has these
  Covers covers{context};
  Judge judge{context, covers};
  Wall wall{context.init};
  Caches caches{context, covers, wall};
  Lookup lookup{context, std::bind_front(&Caches::fill, &caches)};
  Terminals terminals{context};
  Steering steering;
  // What a hidden file and a hidden folder are shown as.
  Fd empty_file;
  Fd empty_folder;
};

// One for each family of calls.
void add_open_routes(Routes& routes, FileBroker& files);
void add_entry_routes(Routes& routes, FileBroker& files);
void add_status_routes(Routes& routes, FileBroker& files);
void add_exec_routes(Routes& routes, FileBroker& files);

// For a call that needs no verdict, and only has to reach a private place.
Verdict lead_to_place(FileBroker& files, const Call& call, PathArguments where, Last last);

}  // namespace sandlock::broker
