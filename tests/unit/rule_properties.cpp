// What holds for any rules. They are drawn from a small world, so that they often overlap, and
// each is asked every question of that world.
#include <array>
#include <random>

#include "base/text.hpp"
#include "support/catch.hpp"
#include "support/rules.hpp"

using namespace sandlock;
using namespace sandlock::rules;
using namespace rule_tests;

namespace {

constexpr std::array kPaths{"/", "/a", "/a/b", "/a/b/c", "/ab"};
constexpr unsigned kSeeds = 150;

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  std::string words(unsigned most) {
    std::string text;
    for (auto count = engine_() % (most + 1); count > 0; --count) text += cat(word(), ' ');
    return text;
  }

 private:
  std::string_view one_of(std::string_view choices) {
    const auto all = split(choices, '|');
    return all.at(engine_() % all.size());
  }

  std::string word() {
    const std::string_view kind = one_of("path|path|allow|allow|deny|bind|other");
    const std::string_view scheme = one_of("||tcp://|udp://");
    const std::string_view ports = one_of("|:80|:80-81|:443");
    if (kind == "path") {
      const char* path = kPaths.at(engine_() % kPaths.size());
      return cat(one_of("read|public|write|deny|socket"), '=', path);
    }
    if (kind == "allow") {
      return cat("net_allow=", scheme,
                 one_of("*|10.0.0.0/8|10.0.0.1|127.0.0.1|[::1]|a.test|b.a.test|*.a.test"), ports);
    }
    if (kind == "deny") {
      return cat("net_deny=", scheme, one_of("10.0.0.0/8|10.0.0.1|127.0.0.0/8"), ports);
    }
    if (kind == "bind") {
      const std::string_view option = one_of("net_allow_bind|net_deny_bind");
      return cat(option, '=', one_of("80|80-81|443"));
    }
    return std::string(one_of("net_local=true|disable=net-tcp|disable=abstract-unix-socket-scope"));
  }

  std::mt19937 engine_;
};

std::vector<Access> every_question() {
  std::vector<Access> all{UnixConnect{"@name"}, Resolve{"a.test"}, Resolve{"b.a.test"}};
  for (const char* path : kPaths) {
    all.emplace_back(UnixConnect{path});
    for (const Operation operation : {Operation::Read, Operation::Write, Operation::Metadata}) {
      all.emplace_back(PathAccess{path, operation, {}, true});
      all.emplace_back(PathAccess{path, operation, {}, false});
    }
  }
  for (const Transport transport : {Transport::Tcp, Transport::Udp}) {
    for (const char* ip : {"10.0.0.1", "10.0.0.2", "11.0.0.1", "127.0.0.1", "0.0.0.0", "::1"}) {
      for (const std::uint16_t port : {80, 81, 443}) {
        all.emplace_back(Listen{transport, endpoint(ip, port)});
        all.emplace_back(Connect{transport, endpoint(ip, port)});
        all.emplace_back(Connect{transport, endpoint(ip, port), {"b.a.test"}});
      }
    }
  }
  return all;
}

// The index of a question that `narrow` allows and `wide` does not, or -1.
int first_excess(const Rules& narrow, const Rules& wide) {
  static const std::vector<Access> kQuestions = every_question();
  for (size_t at = 0; at < kQuestions.size(); ++at) {
    if (narrow.decide(kQuestions[at]).allowed() && !wide.decide(kQuestions[at]).allowed()) {
      return static_cast<int>(at);
    }
  }
  return -1;
}

}  // namespace

TEST_CASE("whatever narrower rules allow, their ceiling allows too", "[rules]") {
  unsigned within = 0;
  for (unsigned seed = 0; seed < 10 * kSeeds; ++seed) {
    Dice dice(seed);
    const std::string shared = dice.words(2);
    const std::string inner = shared + dice.words(2);
    const std::string ceiling = shared + dice.words(5);
    CAPTURE(seed, inner, ceiling);
    if (!rules_of(inner).within(rules_of(ceiling)).allowed()) continue;
    ++within;
    CHECK(first_excess(rules_of(inner), rules_of(ceiling)) == -1);
  }
  CHECK(within > kSeeds);
}

TEST_CASE("rules lie within themselves", "[rules]") {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    const std::string text = Dice(seed).words(6);
    CAPTURE(seed, text);
    CHECK(rules_of(text).within(rules_of(text)).allowed());
  }
}

TEST_CASE("a remedy allows what was denied, and takes nothing away", "[rules]") {
  const std::vector<Access> questions = every_question();
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    const std::string text = Dice(seed).words(6);
    const Rules rules = rules_of(text);
    for (size_t at = seed % 16; at < questions.size(); at += 16) {
      const auto remedy = rules.decide(questions[at]).remedy;
      if (!remedy) continue;
      const std::string cured = cat(text, remedy->option, '=', remedy->value);
      CAPTURE(seed, at, cured);
      CHECK(rules_of(cured).decide(questions[at]).allowed());
      CHECK(first_excess(rules, rules_of(cured)) == -1);
    }
  }
}
