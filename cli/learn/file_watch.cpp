#include "cli/learn/file_watch.hpp"

#include <algorithm>
#include <map>

#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/path_calls.hpp"
#include "confine/syscalls.hpp"
#include "explain/folders.hpp"

namespace sandlock::learn {
namespace {

using explain::Operation;

// How a call that changes metadata names its file, or what else it is watched for.
enum class Form : std::uint8_t { Path, Link, Descriptor, At, AtFlags3, AtFlags4, Listing, SysV };

constexpr std::array<std::pair<Form, std::string_view>, 8> kForms{{
    {Form::Path, "chmod chown utime utimes setxattr removexattr"},
    {Form::Link, "lchown lsetxattr lremovexattr"},
    {Form::Descriptor, "fchmod fchown fsetxattr fremovexattr"},
    {Form::At, "fchmodat futimesat"},
    {Form::AtFlags3, "fchmodat2 utimensat"},
    {Form::AtFlags4, "fchownat"},
    {Form::Listing, "getdents getdents64"},
    {Form::SysV, "shmget semget msgget"},
}};

std::optional<Form> form_of(long number) {
  static const auto forms = [] {
    std::map<long, Form> all;
    for (const auto& [form, names] : kForms) {
      for (const std::string_view name : words(names)) all[confine::syscall_number(name)] = form;
    }
    return all;
  }();
  const auto found = forms.find(number);
  return found == forms.end() ? std::nullopt : std::optional(found->second);
}

Fd metadata_target(const Tracee& tracee, Form form) {
  if (form == Form::Path || form == Form::Link) {
    const auto path = tracee.read_path(tracee.arguments[0]);
    return path ? tracee.resolve(AT_FDCWD, *path, form == Form::Path) : Fd();
  }
  if (form == Form::Descriptor) return tracee.resolve(tracee.descriptor(0), "", true);
  const std::uint64_t flags =
      form == Form::At ? 0 : tracee.arguments.at(form == Form::AtFlags3 ? 3 : 4);
  return tracee.resolve(tracee.descriptor(0), tracee.read_path(tracee.arguments[1]).value_or(""),
                        (flags & AT_SYMLINK_NOFOLLOW) == 0);
}

struct Use {
  Operation operation;
  std::string target;
  std::string holder;
};

}  // namespace

void FileUses::add(Operation operation, const std::string& target, const std::string& holder) {
  // Removing byte code is the user's own doing, as in `make clean`.
  const bool cleans = operation == Operation::Remove && !target.starts_with("/tmp/hsperfdata_");
  if (!cleans && explain::is_dispensable(target)) return;
  if (operation < Operation::Write) {
    read.insert(target);
  } else if (target == holder) {
    changed.insert(target);
  } else {
    entries.insert(target);
    if (operation == Operation::Create) created.insert(target);
  }
}

std::string file_calls() {
  std::string calls(confine::kPathCalls);
  for (const auto& [form, names] : kForms) calls += cat(' ', names);
  return calls;
}

Completion watch_files(const Tracee& tracee, FileUses& uses) {
  std::vector<explain::PathUse> found;
  const auto form = form_of(tracee.number);
  if (!form) {
    found = explain::decode_path_call(tracee);
  } else if (form == Form::Listing) {
    uses.listed.insert(read_link(tracee.link_to(tracee.descriptor(0))).value_or(""));
  } else if (form == Form::SysV) {
    uses.sysv_ipc = true;
  } else if (auto use = explain::use_of_file(Operation::Write, metadata_target(tracee, *form))) {
    found.push_back(std::move(*use));
  }
  std::vector<Use> fresh;
  for (const explain::PathUse& use : found) {
    if (use.writes() || !uses.read.contains(use.target)) {
      fresh.push_back({use.operation, use.target, use.holder});
    }
  }
  if (fresh.empty()) return nullptr;
  return [&uses, fresh = std::move(fresh)](const Tracee&, std::int64_t result) {
    if (result < 0) return;
    for (const Use& use : fresh) uses.add(use.operation, use.target, use.holder);
  };
}

}  // namespace sandlock::learn
