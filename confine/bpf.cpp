#include "confine/bpf.hpp"

#include <linux/seccomp.h>
#include <seccomp.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <iterator>
#include <span>

namespace sandlock::confine {
namespace {

using Run = std::pair<std::uint32_t, std::optional<std::uint32_t>>;

// A conditional jump reaches 255 steps, which must cover a block's tests and its returns.
constexpr size_t kRunsInBlock = 120;

// The tests for `runs` in pre-order. Each ends at its verdict's place in `ends`, from `first_end`.
void add_tests(std::span<const Run> runs, std::span<const Run::second_type> ends, size_t first_end,
               Filter& code) {
  if (runs.size() < 2) return;
  const auto low = runs.first(runs.size() / 2);
  const auto high = runs.subspan(low.size());
  const auto steps_to = [&](std::span<const Run> half, size_t tests_between) {
    const size_t end = first_end + (std::ranges::find(ends, half.front().second) - ends.begin());
    return static_cast<std::uint8_t>(half.size() > 1 ? tests_between : end - code.size() - 1);
  };
  code.push_back(BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, high.front().first,
                          steps_to(high, low.size() - 1), steps_to(low, 0)));
  add_tests(low, ends, first_end, code);
  add_tests(high, ends, first_end, code);
}

// `exits` gets the jumps that must lead past the whole search.
void add_search(std::span<const Run> runs, Filter& code, std::vector<size_t>& exits) {
  if (runs.size() > kRunsInBlock) {
    code.push_back(BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, runs[kRunsInBlock].first, 0, 1));
    const size_t jump = code.size();
    code.push_back(BPF_STMT(BPF_JMP | BPF_JA, 0));
    add_search(runs.first(kRunsInBlock), code, exits);
    code[jump].k = code.size() - jump - 1;
    add_search(runs.subspan(kRunsInBlock), code, exits);
    return;
  }
  std::vector<Run::second_type> ends;
  for (const auto& [first, verdict] : runs) {
    if (std::ranges::count(ends, verdict) == 0) ends.push_back(verdict);
  }
  add_tests(runs, ends, code.size() + runs.size() - 1, code);
  for (const auto& verdict : ends) {
    if (!verdict) exits.push_back(code.size());
    code.push_back(verdict ? sock_filter BPF_STMT(BPF_RET | BPF_K, *verdict)
                           : sock_filter BPF_STMT(BPF_JMP | BPF_JA, 0));
  }
}

bool is_load(const sock_filter& step) {
  return step.code == (BPF_LD | BPF_W | BPF_ABS);
}

// "Load, AND with 0, go on if that is 0", followed by another load.
bool starts_empty_test(std::span<const sock_filter> code) {
  return code.size() > 3 && is_load(code[0]) && code[1].code == (BPF_ALU | BPF_AND | BPF_K) &&
         code[1].k == 0 && code[2].code == (BPF_JMP | BPF_JEQ | BPF_K) && code[2].k == 0 &&
         code[2].jt == 0 && is_load(code[3]);
}

}  // namespace

Filter search_verdicts(const Verdicts& verdicts) {
  std::vector<Run> runs;
  for (const auto& [first, verdict] : verdicts) {
    if (runs.empty() || runs.back().second != verdict) runs.emplace_back(first, verdict);
  }
  Filter code;
  std::vector<size_t> exits;
  add_search(runs, code, exits);
  for (const size_t exit : exits) code[exit].k = code.size() - exit - 1;
  return code;
}

Filter search_call_numbers(const Verdicts& verdicts) {
  Filter code{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
              BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 1, 0),
              BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS)),
              BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  std::ranges::copy(search_verdicts(verdicts), std::back_inserter(code));
  return code;
}

Filter drop_empty_tests(const Filter& filter) {
  std::vector<size_t> kept;
  for (size_t at = 0; at < filter.size(); ++at) {
    if (starts_empty_test(std::span(filter).subspan(at))) at += 3;
    kept.push_back(at);
  }
  Filter code;
  for (const size_t at : kept) {
    // A jump to a step that was dropped lands on the next one that was kept.
    const auto shorten = [&](std::uint32_t steps) {
      return std::ranges::lower_bound(kept, at + 1 + steps) - kept.begin() - std::ssize(code) - 1;
    };
    sock_filter step = filter[at];
    if (step.code == (BPF_JMP | BPF_JA)) {
      step.k = shorten(step.k);
    } else if (BPF_CLASS(step.code) == BPF_JMP) {
      step.jt = shorten(step.jt);
      step.jf = shorten(step.jf);
    }
    code.push_back(step);
  }
  return code;
}

}  // namespace sandlock::confine
