#include "view/redirects.hpp"

#include <linux/openat2.h>
#include <sys/stat.h>

#include <algorithm>
#include <vector>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::view {
namespace {

using Kind = confine::Mount::Kind;

void add_place(Redirects::Table& table, const std::string& path, const std::string& folder) {
  table.places[folder] = path;
  table.map.show(path, folder);
  table.map.show(folder, folder);  // it may lie in a private place itself
}

// So that a listing has the name. The sandbox may have left links on the way, or a file there.
void make_placeholder(const Redirects::Table& table, const std::string& path, bool is_folder) {
  const std::string above = table.map.host(parent_path(path));
  if (above == parent_path(path)) return;
  const Fd folder = open_resolved(AT_FDCWD, above, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
  if (is_folder) {
    mkdirat(folder.get(), last_name(path).c_str(), S_IRWXU);
  } else {
    mknodat(folder.get(), last_name(path).c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
  }
}

}  // namespace

std::string Redirects::Table::inside(const std::string& host) const {
  for (const auto& [folder, path] : places) {
    if (is_within(host, folder)) return rebase(host, folder, path);
  }
  return host;
}

bool Redirects::Table::leaves_alone(const std::string& path) const {
  const std::string& mount = map.mount_of(path);
  return map.shown().at(mount) == mount && !places.contains(mount);
}

bool Redirects::Table::leads_to_shown(const std::string& path) const {
  const auto next = map.shown().lower_bound(path + '/');
  return next != map.shown().end() && is_within(next->first, path);
}

void Redirects::Table::make_way(const std::string& path) const {
  struct stat info{};
  const std::string host = map.host(path);
  if (host == path || !leads_to_shown(path) || lstat(host.c_str(), &info) == 0) return;
  make_way(parent_path(path));
  make_placeholder(*this, path, /*is_folder=*/true);
}

bool Redirects::Table::is_in_cache(const std::string& path) const {
  return std::ranges::any_of(caches, [&](const auto& cache) { return is_within(path, cache); }) &&
         !leaves_alone(path);
}

std::string Redirects::Table::locate(const std::string& path) const {
  const std::string real = map.resolve(inside(path)).path;
  std::string host = map.host(real);
  struct stat info{};
  return is_in_cache(real) && lstat(host.c_str(), &info) != 0 ? real : host;
}

void Redirects::take(Table& table, const confine::Mount& step) const {
  if (step.kind == Kind::Memory) {
    const std::string folder = cat(scratch_, "/place-", table.places.size());
    check(mkdir(folder.c_str(), S_IRWXU), cat("create ", quote(folder)));
    if (step.source.starts_with("mode=1777")) chmod(folder.c_str(), S_ISVTX | ACCESSPERMS);
    add_place(table, step.path, folder);
  } else if (step.kind == Kind::Bind && step.source != step.path) {
    add_place(table, step.path, step.source);
  } else if (step.kind == Kind::Bind || step.kind == Kind::Link) {
    table.map.show(step.path, step.path);
  } else if (step.kind == Kind::Layered) {
    table.caches.insert(step.path);
  } else if (step.kind == Kind::Folder || step.kind == Kind::File) {
    make_placeholder(table, step.path, step.kind == Kind::Folder);
  }
}

void Redirects::add(std::span<const confine::Mount> steps) {
  const std::lock_guard lock(mutex_);
  auto next = std::make_shared<Table>(*table_);
  for (const confine::Mount& step : steps) take(*next, step);
  table_ = std::move(next);
}

void Redirects::show(const std::string& path) {
  if (const auto now = table(); now->leaves_alone(path) || now->inside(path) != path) return;
  std::vector<confine::Mount> steps;
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    steps.push_back({confine::Mount::Kind::Folder, path.substr(0, end)});
  }
  steps.push_back({confine::Mount::Kind::Bind, path, path});
  add(steps);
}

std::shared_ptr<const Redirects::Table> Redirects::table() const {
  const std::lock_guard lock(mutex_);
  return table_;
}

}  // namespace sandlock::view
