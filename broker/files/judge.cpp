#include "broker/files/judge.hpp"

#include <unistd.h>

#include "base/path.hpp"
#include "explain/cures.hpp"
#include "explain/folders.hpp"

namespace sandlock::broker {
namespace {

using rules::Operation;

// What a grant must cover: the file, or the folder whose entries change.
std::string holder_of(Operation operation, const Found& found) {
  const bool changes_folder = operation > Operation::Write && operation != Operation::Metadata &&
                              !(operation == Operation::Create && found.file);
  return changes_folder ? parent_path(found.path) : found.path;
}

// Whether the host would let the user do it, so that the refusal is the sandbox's own.
bool host_permits(Operation operation, const Found& found) {
  const Fd& handle =
      holder_of(operation, found) != found.path && found.folder ? found.folder : found.file;
  const int reading = operation == Operation::Execute ? X_OK : R_OK;
  return faccessat(AT_FDCWD, fd_link(handle.get()).c_str(),
                   operation >= Operation::Write ? W_OK : reading, AT_EACCESS) == 0 ||
         errno == EROFS;
}

}  // namespace

Judge::Judge(const Context& context, const Covers& covers)
    : context_(context),
      covers_(covers),
      records_((context.filter_traits & confine::kTrapPaths) != 0) {}

void Judge::record_guard(const Call& call, Operation operation, const std::string& path,
                         rules::Cover cover) const {
  if (!records_) return;
  call.record({.operation = std::string(explain::operation_name(operation)),
               .target = path,
               .guard = std::string(confine::flag_of(cover))});
}

void Judge::refuse_move(const Call& call, Operation operation, const std::string& path) const {
  record_guard(call, operation, path, std::max(covers_.on(path), rules::Cover::Frozen));
  throw CallError{EBUSY};
}

// The errors are those that the mounts give.
rules::Cover Judge::require_unguarded(const Call& call, Operation operation,
                                      const Found& found) const {
  using rules::Cover;
  const Cover cover = covers_.on(found);
  if (cover == Cover::Open || (cover == Cover::Frozen && operation < Operation::Write))
    return cover;
  record_guard(call, operation, found.path, cover);
  if (cover == Cover::Hidden && found.file && covers_.is_absent(found)) throw CallError{ENOENT};
  if (cover == Cover::Hidden && operation < Operation::Execute) return cover;
  throw CallError{cover == Cover::Denied || operation == Operation::Execute ? EACCES : EROFS};
}

rules::Decision Judge::by_grants(const rules::Rules& rules, Operation operation,
                                 const Found& found) const {
  if (!found.has_place()) return rules::Decision::allow();
  const std::string holder = holder_of(operation, found);
  rules::Decision decision = explain::decide_path(rules, holder, operation);
  if (!decision.allowed() && operation <= Operation::Write &&
      context_.init.command_rules->permits(operation, holder, found.file.get())) {
    return rules::Decision::allow();
  }
  return decision;
}

void Judge::require_granted(const Call& call, Operation operation, const Found& found,
                            const Wording& wording) const {
  const rules::Decision decision = by_grants(call.rules(), operation, found);
  if (decision.allowed()) return;
  if (!records_ || explain::is_dispensable(found.path) || !host_permits(operation, found)) {
    throw CallError{EACCES};
  }
  const auto [verb, target] =
      wording.value_or(Question::Key{explain::operation_name(operation), found.path});
  if (call.is_excused(verb, target, decision)) return;
  const explain::PathUse use{operation, found.path, holder_of(operation, found)};
  call.record({.operation = std::string(explain::operation_name(operation)),
               .target = found.path,
               .allow = explain::cure_for_path(use, decision, context_.can_isolate)});
  throw CallError{EACCES};
}

void Judge::require(const Call& call, Operation operation, const Found& found,
                    const Wording& wording) const {
  require_unguarded(call, operation, found);
  require_granted(call, operation, found, wording);
}

}  // namespace sandlock::broker
