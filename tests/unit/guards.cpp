// Guards that go by name.
#include "rules/guards.hpp"

#include "support/catch.hpp"

namespace {

using sandlock::rules::Cover;
using sandlock::rules::NamedGuards;

NamedGuards some_guards() {
  NamedGuards guards;
  guards.add("/w", "**/*.key", Cover::Denied);
  guards.add("/w/[id]", ".env?", Cover::Hidden);
  guards.add("/w/.git/hooks", "", Cover::Frozen);
  guards.exceptions = {"/w/test", "/w/store"};
  guards.shields = {"/w/store"};
  guards.own = {"/w/store/home"};
  return guards;
}

}  // namespace

TEST_CASE("a named guard covers its matches and all below them") {
  const NamedGuards guards = some_guards();
  REQUIRE(guards.cover_of("/w/a/b.key/c") == Cover::Denied);
  REQUIRE(guards.cover_of("/w/.git/hooks/a.key") == Cover::Denied);
  REQUIRE(guards.cover_of("/w/.git/hooks/new") == Cover::Frozen);
  REQUIRE(guards.cover_of("/w/[id]/.envs") == Cover::Hidden);
  for (const char* path : {"/", "/w", "/x/a.key", "/w/a.keys", "/w/i/.envs", "/w/.git/hooks2"}) {
    REQUIRE(guards.cover_of(path) == Cover::Open);
  }
}

TEST_CASE("an exception lifts a guard but no shield") {
  const NamedGuards guards = some_guards();
  REQUIRE(guards.cover_of("/w/test/a.key") == Cover::Open);
  REQUIRE(guards.cover_of("/w/store/layers") == Cover::Denied);
  REQUIRE(guards.cover_of("/w/store/home/a.key") == Cover::Open);
}

TEST_CASE("guards know the way to what they name, in either case") {
  const NamedGuards guards = some_guards();
  REQUIRE(guards.is_on_the_way("/w/.git"));
  REQUIRE_FALSE(guards.is_on_the_way("/w/src"));
  REQUIRE(guards.may_guard_below("/w/src"));
  REQUIRE_FALSE(guards.may_guard_below("/x"));

  NamedGuards mixed;
  mixed.add("/W", "*.Key", Cover::Denied);
  REQUIRE(mixed.cover_of("/w/a.key") == Cover::Open);
  REQUIRE(mixed.folded().cover_of("/w/a.key") == Cover::Denied);
}
