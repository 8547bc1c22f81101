// What git's configuration keys can do.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "git/config_syntax.hpp"

namespace sandlock::git {

// The keys whose values git hands to a shell, or executes.
inline constexpr std::string_view kCommandKeys =
    "alias.* core.askpass core.editor core.fsmonitor core.pager core.sshcommand credential*.helper "
    "diff.external diff.*.command diff.*.textconv filter.*.clean filter.*.process filter.*.smudge "
    "gpg*.program hook.*.command merge.*.driver pager.* sequence.editor";

// Whether its key or its value seems to hold a password or a token.
bool holds_credential(const Entry& entry);
// As in https://token@host or ssh://user:password@host, but not ssh://user@host.
bool holds_login(std::string_view text);

// Whether it is known to make git run nothing, in a repository that anyone may have made.
bool runs_nothing(const Entry& entry);

// The first entry, added or removed, that a workload may not change; nothing if there is none.
// `first` is the file as the sandbox found it, whose remotes must go on leading where they did.
std::optional<Entry> find_harmful_change(std::span<const Entry> first,
                                         std::span<const Entry> before,
                                         std::span<const Entry> after);

// The key, without a subsection that could hold a credential.
std::string printable_key(const Entry& entry);

}  // namespace sandlock::git
