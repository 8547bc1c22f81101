#include "git/keys.hpp"

#include <algorithm>
#include <iterator>
#include <set>
#include <vector>

#include "base/glob.hpp"
#include "base/text.hpp"

namespace sandlock::git {
namespace {

// No value of these names a program, a file or a host.
constexpr std::string_view kPlainKeys =
    "advice.* branch.autosetupmerge branch.autosetuprebase branch.*.description "
    "branch.*.gh-merge-base branch.*.merge branch.*.rebase branch.*.vscode-merge-base color.* "
    "core.abbrev core.autocrlf core.eol core.filemode core.quotepath core.safecrlf "
    "core.sparsecheckout core.sparsecheckoutcone diff.algorithm diff.renames fetch.prune gc.auto "
    "init.defaultbranch lfs.repositoryformatversion lfs.*.access lfs.*.locksverify "
    "merge.conflictstyle merge.ff pull.ff pull.rebase push.autosetupremote push.default "
    "rebase.autosquash rebase.autostash remote.*.fetch remote.*.gh-resolved remote.*.prune "
    "rerere.enabled submodule.*.active user.email user.name";
constexpr std::string_view kAddressKeys = "remote.*.url submodule.*.url";
// What `git init` and `git clone` write. A change to one would move or break a repository.
constexpr std::string_view kFoundingKeys =
    "core.bare core.ignorecase core.logallrefupdates core.precomposeunicode "
    "core.repositoryformatversion core.symlinks core.worktree extensions.* branch.*.remote "
    "remote.*.mirror remote.*.partialclonefilter remote.*.promisor remote.*.tagopt "
    "index.sparse submodule.active";

bool matches_any(std::string_view text, std::string_view globs) {
  return std::ranges::any_of(words(globs),
                             [&](std::string_view glob) { return name_matches(glob, text); });
}

// A host that git reaches by its own transports. A path would lead to a repository whose hooks a
// push runs, and "name::" or another scheme to a helper program.
bool is_ordinary_url(std::string_view url) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789._~:/@%+=,[]-";
  if (lower(url).find_first_not_of(kLetters) != std::string::npos) return false;
  if (matches_any(url, "-* *@-* *:-* *://-*")) return false;
  if (matches_any(url, "https://?* http://?* ssh://?* git://?*")) return true;
  const size_t colon = url.find(':');
  return colon != std::string_view::npos && colon > 0 && colon < url.find('/') &&
         !matches_any(url, "*::* *://*");
}

bool has_key(std::span<const Entry> entries, const std::string& key) {
  return std::ranges::find(entries, key, &Entry::key) != entries.end();
}

bool may_change(const Entry& entry, std::span<const Entry> first) {
  if (entry.is_among(kAddressKeys)) {
    return !has_key(first, entry.key) && is_ordinary_url(entry.value.value_or(""));
  }
  if (entry.is_among("remote.*.tagopt"))
    return entry.value == "--no-tags" || entry.value == "--tags";
  if (entry.is_among("branch.*.remote")) return true;  // judged with the whole file
  return entry.is_among(kPlainKeys) && !entry.value.value_or("").starts_with('-');
}

// git takes a name that has no URL for a path, or looks it up in .git/remotes.
std::vector<Entry> stray_remotes(std::span<const Entry> entries) {
  std::set<std::string, std::less<>> remotes{"."};
  for (const Entry& entry : entries) {
    if (entry.is_among("remote.*.url")) remotes.emplace(entry.subsection().value_or("."));
  }
  std::vector<Entry> strays;
  std::ranges::copy_if(entries, std::back_inserter(strays), [&](const Entry& entry) {
    const std::string remote = entry.value.value_or("");
    const bool is_url = remote.find('/') != std::string::npos && is_ordinary_url(remote);
    return entry.is_among("branch.*.remote") && !remotes.contains(remote) && !is_url;
  });
  return strays;
}

}  // namespace

bool holds_login(std::string_view text) {
  for (size_t at = text.find("://"); at != std::string_view::npos; at = text.find("://", at + 1)) {
    std::string_view authority = text.substr(at + 3);
    authority = authority.substr(0, authority.find_first_of("/ "));
    const size_t sign = authority.rfind('@');
    if (sign == std::string_view::npos) continue;
    if (!text.substr(0, at).ends_with("ssh") || authority.find(':') < sign) return true;
  }
  return false;
}

bool holds_credential(const Entry& entry) {
  const std::string value = lower(entry.value.value_or(""));
  if (holds_login(entry.key) || holds_login(value)) return true;
  const bool secret_name =
      matches_any(entry.name(),
                  "*token* *secret* *passw* *pass *passphrase *pwd *key *auth *cookie "
                  "*credential* extraheader") &&
      !matches_any(entry.name(), "askpass signingkey sslkey singlekey *protected *auth[a-z]*");
  return secret_name ||
         matches_any(value,
                     "*token*=* *pass*=* *secret*=* *authorization:* *bearer?* *gh[opsu]_* "
                     "*github_pat_* *glpat-*");
}

bool runs_nothing(const Entry& entry) {
  if (entry.is_among(kAddressKeys)) return !matches_any(entry.value.value_or(""), "-* *::*");
  return entry.is_among(kPlainKeys) || entry.is_among(kFoundingKeys);
}

std::optional<Entry> find_harmful_change(std::span<const Entry> first,
                                         std::span<const Entry> before,
                                         std::span<const Entry> after) {
  // The last of two values wins, so the order of the rest must stay too.
  const auto fixed_part = [&](std::span<const Entry> entries) {
    std::vector<Entry> fixed;
    std::ranges::copy_if(entries, std::back_inserter(fixed),
                         [&](const Entry& entry) { return !may_change(entry, first); });
    return fixed;
  };
  const std::vector<Entry> was = fixed_part(before);
  const std::vector<Entry> is = fixed_part(after);
  const auto [old_one, new_one] = std::ranges::mismatch(was, is);
  if (old_one != was.end() || new_one != is.end()) {
    return is.size() >= was.size() ? *new_one : *old_one;
  }
  const std::vector<Entry> known = stray_remotes(before);
  for (const Entry& stray : stray_remotes(after)) {
    if (std::ranges::count(known, stray.value, &Entry::value) == 0) return stray;
  }
  return std::nullopt;
}

std::string printable_key(const Entry& entry) {
  const bool is_url = entry.subsection().value_or("").find_first_of(":@") != std::string_view::npos;
  constexpr size_t kLongestShown = 200;
  return (is_url ? cat(entry.section(), ".*.", entry.name()) : entry.key).substr(0, kLongestShown);
}

}  // namespace sandlock::git
