#include "rules/files.hpp"

#include <algorithm>

#include "base/path.hpp"

namespace sandlock::rules {
namespace {

bool lies_in_any(const std::string& path, const std::vector<std::string>& folders) {
  return std::ranges::any_of(folders,
                             [&](const std::string& folder) { return is_within(path, folder); });
}

bool gives(const Grant& grant, Operation operation, bool is_public) {
  switch (grant.level) {
    case Level::Write:
      return true;
    case Level::Device:
      return operation == Operation::Read || operation == Operation::Write;
    case Level::Read:
      break;
  }
  // Landlock lets a folder that is granted child by child be listed to any depth.
  if (operation == Operation::List) return true;
  return operation < Operation::Write && (is_public || !grant.public_only);
}

std::optional<Remedy> grant_for(const PathAccess& access) {
  const bool writes = access.operation >= Operation::Write;
  if (is_within(access.path, "/proc")) {
    if (writes) return std::nullopt;
    return Remedy{"fs_readable", "/proc"};  // the pid in the path is gone by the next run
  }
  if (is_terminal_device(access.path)) return Remedy{"isolate", "true"};
  return Remedy{writes ? "fs_writable" : "fs_readable", access.path};
}

// An operation that is given only where everything else of that level is.
Operation strongest(Level level) {
  if (level == Level::Read) return Operation::Execute;
  return level == Level::Device ? Operation::Write : Operation::Metadata;
}

}  // namespace

bool is_terminal_device(const std::string& path) {
  return path == "/dev/ptmx" || is_within(path, "/dev/pts");
}

bool FileRules::denies(const std::string& path) const {
  return lies_in_any(path, denied_) && !lies_in_any(path, excepted_);
}

// Where no mount hides it, a denied folder stays listable for the same reason.
bool FileRules::can_list_denied(const std::string& path) const {
  return std::ranges::any_of(grants_, [&](const Grant& grant) {
    return lies_in_any(path, grant.except) && !lies_in_any(grant.path, grant.except);
  });
}

Decision FileRules::decide(const PathAccess& access) const {
  const std::string& path = access.granted_as ? *access.granted_as : access.path;
  if (denies(path.empty() ? access.path : path)) {
    const bool listable = access.operation == Operation::List && can_list_denied(path);
    return listable ? Decision::allow() : Decision::deny();
  }
  const bool granted = std::ranges::any_of(grants_, [&](const Grant& grant) {
    return is_within(path, grant.path) && gives(grant, access.operation, access.is_public);
  });
  return granted ? Decision::allow() : Decision::deny(grant_for(access));
}

Decision FileRules::within(const FileRules& ceiling) const {
  for (const Grant& grant : grants_) {
    if (denies(grant.path)) continue;
    const PathAccess most{grant.path, strongest(grant.level), {}, grant.public_only};
    if (!ceiling.decide(most).allowed()) {
      return Decision::deny(
          Remedy{grant.level == Level::Read ? "fs_readable" : "fs_writable", grant.path});
    }
    for (const std::string& closed : ceiling.denied_) {
      if (is_within(closed, grant.path) && !denies(closed)) return Decision::deny();
    }
  }
  for (const std::string& open : excepted_) {
    const auto holds = [&](const std::string& closed) { return is_within(closed, open); };
    if (!lies_in_any(open, ceiling.excepted_) &&
        (ceiling.denies(open) || std::ranges::any_of(ceiling.denied_, holds))) {
      return Decision::deny(Remedy{"fs_excepted", open});
    }
  }
  return Decision::allow();
}

bool FileRules::nearest_is_read_only(const std::string& path) const {
  size_t reads = 0;
  size_t writes = 0;
  for (const Grant& grant : grants_) {
    size_t& longest = grant.level == Level::Read ? reads : writes;
    if (is_within(path, grant.path)) longest = std::max(longest, grant.path.size());
  }
  return reads > writes;
}

}  // namespace sandlock::rules
