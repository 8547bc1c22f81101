// Shortened seccomp programs, run on a model of the kernel's machine.
#include "confine/bpf.hpp"

#include <array>
#include <random>

#include "support/catch.hpp"

using namespace sandlock::confine;

namespace {

using Words = std::array<std::uint32_t, 4>;
constexpr std::uint32_t kFellThrough = 99;

std::uint32_t execute(const Filter& code, const Words& data) {
  std::uint32_t value = data[0];
  for (size_t at = 0; at != code.size(); ++at) {
    const sock_filter& step = code.at(at);
    if (step.code == (BPF_RET | BPF_K)) return step.k;
    if (step.code == (BPF_LD | BPF_W | BPF_ABS)) value = data.at(step.k / 4);
    if (step.code == (BPF_ALU | BPF_AND | BPF_K)) value &= step.k;
    if (step.code == (BPF_JMP | BPF_JA)) at += step.k;
    if (step.code == (BPF_JMP | BPF_JEQ | BPF_K)) at += value == step.k ? step.jt : step.jf;
    if (step.code == (BPF_JMP | BPF_JGE | BPF_K)) at += value >= step.k ? step.jt : step.jf;
  }
  return kFellThrough;
}

}  // namespace

TEST_CASE("a search gives each number its verdict, however many runs there are", "[bpf]") {
  std::mt19937 dice(1);
  for (const std::uint32_t count : {1, 2, 3, 119, 120, 121, 122, 241, 600}) {
    Verdicts verdicts;
    for (std::uint32_t run = 0, kind = 0; run < count; ++run) {
      kind = (kind + 1 + dice() % 4) % 5;
      verdicts[2 * run] = kind == 0 ? std::nullopt : std::optional(kind);
    }
    const Filter code = search_verdicts(verdicts);
    for (std::uint32_t number = 0; number < (2 * count) + 2; ++number) {
      const auto wanted = std::prev(verdicts.upper_bound(number))->second;
      REQUIRE(execute(code, {number}) == wanted.value_or(kFellThrough));
    }
  }
}

TEST_CASE("dropping empty tests changes no verdict", "[bpf]") {
  std::mt19937 dice(1);
  const auto roll = [&](unsigned sides) { return static_cast<std::uint8_t>(dice() % sides); };
  size_t dropped = 0;
  for (int round = 0; round < 200; ++round) {
    // Tests of three steps each, which jump to the start of a later one or to a return.
    constexpr unsigned kTests = 12;
    Filter code;
    for (unsigned test = 0; test < kTests; ++test) {
      const auto later = [&] {
        return static_cast<std::uint8_t>(3 * roll(2) * roll(kTests - test));
      };
      code.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 4U * roll(4)));
      code.push_back(BPF_STMT(BPF_ALU | BPF_AND | BPF_K, roll(2)));
      code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, roll(2), later(), later()));
    }
    for (unsigned test = 2; test < kTests; test += 3 + roll(3)) {
      code[3 * test] = BPF_STMT(BPF_RET | BPF_K, test);
    }
    code.push_back(BPF_STMT(BPF_RET | BPF_K, kTests));
    const Filter shorter = drop_empty_tests(code);
    dropped += code.size() - shorter.size();
    for (std::uint32_t bits = 0; bits < 16; ++bits) {
      const Words data{bits, bits >> 1U, bits >> 2U, bits >> 3U};
      REQUIRE(execute(shorter, data) == execute(code, data));
    }
  }
  CHECK(dropped > 0);
}
