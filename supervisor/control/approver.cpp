#include "supervisor/control/approver.hpp"

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "explain/cures.hpp"
#include "explain/sensitive.hpp"

namespace sandlock::supervisor {
namespace {

std::vector<std::string> lasting_rule(const broker::Question& question) {
  return explain::flags_of(rules::Decision::deny(question.remedy));
}

AccessRequest describe_access(const broker::Question& question) {
  const auto& [operation, target] = question.key;
  const bool writes = question.remedy.option == "fs_writable";
  std::string_view risk;
  if (writes || question.remedy.option == "fs_readable")
    risk = explain::sensitivity(target, writes);
  // A rename or a symlink has two paths, and may replace either.
  if (const size_t arrow = target.find(" -> ");
      risk.empty() && writes && arrow != std::string::npos) {
    for (const std::string& path : {target.substr(0, arrow), target.substr(arrow + 4)}) {
      if (risk.empty() && path.starts_with('/')) risk = explain::sensitivity(path, true);
    }
  }
  if (risk.empty()) risk = explain::risk_of(question.remedy.arguments());
  return {
      operation,        target, question.actor.program, question.actor.pid, lasting_rule(question),
      std::string(risk)};
}

}  // namespace

Approver::Approver(Sandbox& sandbox, const std::vector<Fd>& streams, broker::Actor client)
    : sandbox_(sandbox),
      questions_(sandbox.watch_oversight().questions),
      client_(std::move(client)) {
  for (const Fd& stream : streams) {
    if (const auto device = terminal_device(stream.get())) {
      terminals_[*device] = read_link(fd_link(stream.get())).value_or("");
    }
  }
  require_own_terminal();
  questions_.add_listener();
}

void Approver::require_own_terminal() const {
  const bool has_own_terminals = sandbox_.plan().privacy.own_terminals;
  for (const auto& [device, path] : terminals_) {
    const bool is_granted = !has_own_terminals && path != "/dev/tty" &&
                            sandbox_.watch_oversight()
                                .rules()
                                ->decide(rules::PathAccess{path, rules::Operation::Write})
                                .allowed();
    if (!is_granted && !sandbox_.uses_terminal(device)) continue;
    throw PolicyError(
        cat("sandbox ", quote(sandbox_.name()), is_granted ? " may write" : " uses",
            " this terminal, where it could forge or answer a question; ",
            is_granted ? "do not grant it /dev/pts" : "run `sandlock approve` in another"));
  }
}

std::vector<protocol::Reply> Approver::news() {
  require_own_terminal();
  std::vector<protocol::Reply> news;
  const std::vector<broker::Question> open = questions_.open();
  std::erase_if(told_, [&](std::uint64_t id) {
    const bool is_settled = std::ranges::count(open, id, &broker::Question::id) == 0;
    if (is_settled) news.emplace_back(protocol::reply::Settled{id});
    return is_settled;
  });
  for (const broker::Question& question : open) {
    if (!told_.insert(question.id).second) continue;
    news.emplace_back(protocol::reply::Question{question.id, describe_access(question)});
  }
  return news;
}

void Approver::answer(const protocol::request::Answer& given) {
  const std::vector<broker::Question> open = questions_.open();
  const auto question = std::ranges::find(open, given.question, &broker::Question::id);
  if (question == open.end()) throw SandboxError("the answer came too late: nothing waits for it");
  Answer answer = given.answer;
  if (answer == Answer::Sandbox && lasting_rule(*question).empty()) answer = Answer::Once;
  try {
    // A call that sees the new rule leaves, and its question must last until the answer is noted.
    const auto held = questions_.hold(question->id);
    if (answer == Answer::Sandbox) sandbox_.adjuster().apply(question->remedy, client_);
    questions_.answer(question->id, answer, client_);
  } catch (const Error&) {
    questions_.answer(question->id, Answer::No, client_);
    throw;
  }
}

}  // namespace sandlock::supervisor
