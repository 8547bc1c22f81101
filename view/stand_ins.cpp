#include "view/stand_ins.hpp"

#include <sched.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::view {
namespace {

constexpr int kDeepestInclude = 4;

// The host's file behind a path, if it is root's and everyone may read it.
std::optional<std::string> system_file(const Draft& draft, const Place& place) {
  std::string host = draft.map.host(place.path);
  struct stat info{};
  const bool is_public = place.kind == Place::Kind::File && stat(host.c_str(), &info) == 0 &&
                         S_ISREG(info.st_mode) && (info.st_mode & S_IROTH) != 0;
  if (!is_public || draft.is_writable(host) || draft.map.shown().contains(place.path)) {
    return std::nullopt;
  }
  return host;
}

void resolve_hostname(Draft& draft, const std::string& name) {
  const auto host = system_file(draft, draft.map.resolve("/etc/hosts"));
  const auto text = host ? read_file(*host) : std::nullopt;
  if (text && std::ranges::count(words(*text), name) == 0) {
    draft.view.stand_ins[*host] = cat(*text, "\n127.0.0.1\t", name, '\n');
  }
}

// ssh stops at an included file that belongs to neither root nor its user, and in a user namespace
// root's files seem to be nobody's. A copy belongs to the user.
void copy_ssh_includes(Draft& draft, std::string_view config, int depth) {
  for (const std::string_view line : split(config, '\n')) {
    const auto fields = words(line);
    if (fields.empty() || lower(fields.front()) != "include") continue;
    for (const std::string_view pattern : std::span(fields).subspan(1)) {
      for (const Place& place : draft.map.glob(pattern, "/etc/ssh").places) {
        const auto host = system_file(draft, place);
        struct stat info{};
        // One that ssh would refuse on the host must not pass here.
        if (!host || stat(host->c_str(), &info) != 0 || info.st_uid != 0 ||
            (info.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
          continue;
        }
        const std::string& text = draft.view.stand_ins[*host] = read_file(*host).value_or("");
        if (depth < kDeepestInclude) copy_ssh_includes(draft, std::string(text), depth + 1);
      }
    }
  }
}

// An image knows nothing of the network that it runs in.
void lend_host_names(Draft& draft) {
  utsname system{};
  uname(&system);
  for (const std::string path : {"/etc/hosts", "/etc/resolv.conf"}) {
    const Place place = draft.map.resolve(path);
    if (place.kind != Place::Kind::File || draft.map.mount_of(place.path) != "/") continue;
    std::string& text = draft.view.stand_ins[draft.map.host(place.path)];
    text = read_file(path).value_or("");
    if (path != "/etc/hosts") continue;
    text += cat("\n127.0.0.1\t", draft.view.hostname.value_or(system.nodename), '\n');
  }
}

}  // namespace

void add_stand_ins(const Policy& policy, Draft& draft) {
  if (policy.image) return lend_host_names(draft);
  const confine::View& view = draft.view;
  // The host's own name may resolve only through a name server, which is out of reach.
  if (utsname system{}; view.hostname || (policy.as_project && uname(&system) == 0)) {
    resolve_hostname(draft, view.hostname.value_or(system.nodename));
  }
  if (view.identity && (namespace_flags(view) & CLONE_NEWNS) != 0) {
    const auto config = system_file(draft, draft.map.resolve("/etc/ssh/ssh_config"));
    if (config) copy_ssh_includes(draft, read_file(*config).value_or(""), 1);
  }
}

}  // namespace sandlock::view
