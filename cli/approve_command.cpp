// `approve`: putting sandboxes' questions to a person, one at a time.
#include <poll.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <list>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/style.hpp"
#include "protocol/connection.hpp"
#include "protocol/places.hpp"

namespace sandlock::cli {
namespace {

constexpr int kRescanMs = 100;
// When one question takes another's place, what is typed at once was meant for the first.
constexpr auto kTimeToNotice = std::chrono::seconds(1);

struct Asker {
  std::string name;
  protocol::Connection connection;
  bool is_listened_to = false;

  Asker(std::string given, Fd socket) : name(std::move(given)), connection(std::move(socket)) {
    connection.send(protocol::request::Approve{}, std::array{STDIN_FILENO, STDOUT_FILENO});
  }
};

struct Waiting {
  Asker* asker;
  protocol::reply::Question question;
};

std::string choices_for(const AccessRequest& access) {
  return cat("  [o]nce, ", access.allow.empty() ? "" : "for this [s]andbox, ", "or [n]o? ");
}

std::string describe_question(const std::string& name, const AccessRequest& access) {
  std::string text = cat('\n', name, ": ", quote(access.program), " (pid ", access.pid,
                         ") wants to ", escape(access.operation), "\n  ",
                         paint(STDOUT_FILENO, Tone::Strong, quote(access.target)), '\n');
  if (!access.sensitive.empty()) {
    text += cat("  ", paint(STDOUT_FILENO, Tone::Warning, "sensitive:"), ' ',
                escape(access.sensitive), '\n');
  }
  if (!access.allow.empty()) {
    text += "  for this sandbox, that is";
    for (const std::string& word : access.allow) text += ' ' + shell_quote(word);
    text += '\n';
  }
  return text + choices_for(access);
}

std::optional<Answer> read_answer(std::string_view line, const AccessRequest& access) {
  const std::string word = lower(trim(line));
  if (word == "o" || word == "once") return Answer::Once;
  if ((word == "s" || word == "sandbox") && !access.allow.empty()) return Answer::Sandbox;
  if (word == "n" || word == "no") return Answer::No;
  return std::nullopt;
}

class Desk {
 public:
  // With no name, it serves every sandbox that asks, now or later.
  explicit Desk(const Arguments& names) : is_for_all_(names.empty()) {
    for (const std::string& name : names)
      askers_.emplace_back(name, protocol::connect_to_sandbox(name));
    if (is_for_all_) print("Waiting for sandboxes that were started with --ask. Ctrl-C leaves.\n");
  }

  void run() {
    for (;;) {
      if (is_for_all_) find_new_askers();
      askers_.remove_if([&](Asker& asker) { return !hear(asker); });
      if (!is_for_all_ && askers_.empty()) return;
      if (!is_shown_ && !waiting_.empty()) show();
      std::vector<pollfd> inputs{{is_shown_ || is_terminal_ ? STDIN_FILENO : -1, POLLIN, 0}};
      for (const Asker& asker : askers_) inputs.push_back({asker.connection.fd(), POLLIN, 0});
      poll(inputs.data(), inputs.size(), is_for_all_ ? kRescanMs : -1);
      if (inputs.front().revents != 0 && !read_key()) return;
    }
  }

 private:
  void find_new_askers() {
    std::set<std::string> present;
    for (const protocol::RuntimeFolder& folder : protocol::runtime_folders()) {
      for (const std::string& name : folder.names(protocol::kSocketSuffix)) {
        // A name may pass to another sandbox.
        struct stat info{};
        fstatat(folder.fd.get(), cat(name, protocol::kSocketSuffix).c_str(), &info, 0);
        const std::string key = cat(name, '/', info.st_ino, '/', info.st_mtim.tv_nsec);
        if (seen_.contains(key) || try_asker(name, folder.connect(name))) present.insert(key);
      }
    }
    seen_ = std::move(present);
  }

  bool try_asker(const std::string& name, Fd socket) try {
    if (!socket) return false;
    askers_.emplace_back(name, std::move(socket));
    return true;
  } catch (const SandboxError&) {
    return false;
  }

  // False once it has gone, or has refused us.
  bool hear(Asker& asker) {
    for (;;) {
      std::optional<protocol::Message> message;
      try {
        message = asker.connection.try_receive();
      } catch (const SandboxError&) {
        withdraw([&](const Waiting& one) { return one.asker == &asker; });
        if (asker.is_listened_to) print(cat(asker.name, " is gone.\n"));
        return false;
      }
      if (!message) return true;
      if (const auto* error = message->get<protocol::reply::Error>()) {
        const bool is_answers = asker.is_listened_to && message->answers;
        if (!is_answers && !is_for_all_) error->raise();
        if (asker.is_listened_to || error->of_policy) complain(error->message);
        if (!asker.is_listened_to) return false;
      } else if (const auto* question = message->get<protocol::reply::Question>()) {
        waiting_.push_back({&asker, *question});
      } else if (const auto* settled = message->get<protocol::reply::Settled>()) {
        withdraw([&](const Waiting& one) {
          return one.asker == &asker && one.question.question == settled->question;
        });
      } else if (!std::exchange(asker.is_listened_to, true) && !is_shown_) {
        print(cat("Listening to ", asker.name, ".\n"));
      }
    }
  }

  template <class Test>
  void withdraw(const Test& is_gone) {
    if (is_shown_ && is_gone(waiting_.front())) {
      print("\n  (it waits no longer)\n");
      is_shown_ = false;
      if (is_terminal_) deaf_until_ = std::chrono::steady_clock::now() + kTimeToNotice;
    }
    std::erase_if(waiting_, is_gone);
  }

  void show() {
    // A key that was pressed before the question answers nothing.
    if (is_terminal_) {
      tcflush(STDIN_FILENO, TCIFLUSH);
      line_.clear();
    }
    print(describe_question(waiting_.front().asker->name, waiting_.front().question.access));
    is_shown_ = true;
  }

  // One byte, so that a script's later answers stay where they are. False at the end of input.
  bool read_key() {
    char key = 0;
    if (check(retry([&] { return read(STDIN_FILENO, &key, 1); }), "read an answer") == 0)
      return false;
    constexpr size_t kLongestLine = 80;
    if (key != '\n' && line_.size() < kLongestLine) line_ += key;
    if (key != '\n') return true;
    const std::string line = std::exchange(line_, "");
    if (!is_shown_) return true;
    const auto& [asker, question] = waiting_.front();
    const auto answer = read_answer(line, question.access);
    if (!answer || std::chrono::steady_clock::now() < deaf_until_) {
      print(choices_for(question.access));
      return true;
    }
    if (!is_terminal_) print(line + '\n');
    asker->connection.send_if_ready(protocol::request::Answer{question.question, *answer});
    waiting_.pop_front();
    is_shown_ = false;
    return true;
  }

  bool is_for_all_;
  bool is_terminal_ = isatty(STDIN_FILENO) != 0;
  std::list<Asker> askers_;
  std::set<std::string> seen_;
  std::deque<Waiting> waiting_;
  bool is_shown_ = false;  // the first of those is
  std::string line_;
  std::chrono::steady_clock::time_point deaf_until_;
};

}  // namespace

int approve_command(const Arguments& arguments) {
  Parser parser("approve", "Decide what sandboxes that were started with --ask would refuse.");
  Arguments names;
  parser.positionals("NAME", "The sandboxes; with none, all of them", names, /*required=*/false);
  parser.parse(arguments);
  Desk(names).run();
  return 0;
}

}  // namespace sandlock::cli
