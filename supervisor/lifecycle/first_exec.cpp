#include "supervisor/lifecycle/first_exec.hpp"

#include "base/path.hpp"
#include "explain/interpreter.hpp"
#include "plan/belongings.hpp"

namespace sandlock::supervisor {

void settle_for_broker(const plan::Plan& plan, int root, const plan::Program& program,
                       FirstExec& first) {
  const view::Brokered& brokered = *plan.privacy.brokered;
  const std::string cwd = first.folder;
  if (brokered.redirects && cwd != ".") first.folder = brokered.redirects->table()->locate(cwd);
  if (!program.file) return;
  if (first.paths.size() > 1) first.paths = {program.found_as};

  const plan::Program::Finder find = plan::make_finder(plan.privacy, root);
  std::string path = program.found_as;
  for (int depth = 0; depth < explain::kMostInterpreters; ++depth) {
    const Fd file = find(path);
    const auto real = read_link(fd_link(file.get()));
    if (!real) return;
    if (brokered.guards.cover_of(brokered.map.host(*real)) >= rules::Cover::Hidden) {
      first = {first.folder, {"/"}};  // nobody can execute a folder
      return;
    }
    // The kernel would not find it in its private place, but a shell's exec is the broker's.
    if (brokered.redirects && file_id(open_path(path, O_PATH).get()) != file_id(file.get())) {
      first.paths = {"/bin/sh"};
      first.wrapper = {"sh", "-c", R"(exec "$0" "$@")", program.found_as};
    }
    const auto next = explain::interpreter_of(file.get());
    if (!next) return;
    path = join_path(cwd, next->path);
  }
}

}  // namespace sandlock::supervisor
