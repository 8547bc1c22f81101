// Giving an image the account that E2B's programs expect, and the host's links to the grants.
#include <unistd.h>

#include "base/fd.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/files/calls.hpp"

namespace sandlock::e2b {
namespace {

// The first line with a name or a number is the one that counts.
void put_first(const std::string& path, const std::string& line) {
  const std::string old = read_file(path).value_or("");
  if (old.starts_with(line)) return;
  make_parents(path);
  const Fd file = open_path(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  if (!file || !write_all(file.get(), line + old)) fail_on("add the account 'user' to", path);
}

}  // namespace

void add_user(const Call& call) {
  const std::string& home = call.places.home;
  const char* shell = access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
  if (!make_folders(home, 0755)) fail_on("create the home", home);
  put_first("/etc/passwd", cat("user:x:", geteuid(), ':', getegid(), "::", home, ':', shell, '\n'));
  put_first("/etc/group", cat("user:x:", getegid(), ":\n"));
}

void add_links(const Call& call) {
  for (const auto& [path, target] : call.request.text_map("links")) {
    if (open_path(path, O_PATH | O_NOFOLLOW)) continue;
    make_parents(path);
    if (symlink(target.c_str(), path.c_str()) != 0) fail_on("make the link", path);
  }
}

}  // namespace sandlock::e2b
