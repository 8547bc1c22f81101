// Driving programs on PTYs.
#include <map>

#include "base/text.hpp"
#include "client/waiting.hpp"
#include "mcp/excerpt.hpp"
#include "mcp/keys.hpp"
#include "mcp/screen.hpp"
#include "mcp/tools.hpp"
#include "mcp/wording.hpp"
#include "protocol/values.hpp"

namespace sandlock::mcp {
namespace {

constexpr size_t kMostTerminals = 16;
constexpr std::chrono::milliseconds kBetweenLooks{50};
// An event loop always looks as if it waits for input, so the screen must be still as well.
constexpr int kStillLooks = 4;
constexpr std::chrono::seconds kTypingTimeout{10};

class Terminal {
 public:
  Terminal(const Sandbox& sandbox, const Command& command, const std::stop_token& stop)
      : process_(sandbox.spawn(command, stop)),
        screen_(process_.take(StreamId::Out).get(), process_.fd(StreamId::In), *command.terminal) {}

  void type(std::string text, const std::vector<std::string>& keys, const std::stop_token& stop) {
    const bool has_application_keys = look().has_application_keys;
    for (const std::string& key : keys) text += bytes_of_key(key, has_application_keys);
    if (!process_.running()) throw SandboxError("its program has ended; close this terminal");
    const client::Deadline deadline(kTypingTimeout);
    size_t typed = 0;
    while (typed < text.size() && !deadline.passed() && !stop.stop_requested()) {
      typed += process_.write(std::string_view(text).substr(typed), kBetweenLooks);
    }
    if (typed < text.size()) throw SandboxError(cat("the program took only ", typed, " bytes"));
  }

  // Waits until there is nothing more to wait for, or the time is up.
  std::string show(std::chrono::seconds patience, const std::stop_token& stop) {
    const client::Deadline deadline(patience);
    Picture picture = look();
    for (int still = 0; !deadline.passed() && !stop.stop_requested();) {
      client::await({}, client::Deadline(kBetweenLooks), stop);
      const std::uint64_t before = picture.bytes_seen;
      picture = look();
      const bool is_idle = !process_.running() || process_.foreground().input_waiting == true;
      still = is_idle && picture.bytes_seen == before ? still + 1 : 0;
      if (still == kStillLooks) break;
    }
    return cat(excerpt_of(picture.text), "\n[", state(), "; the cursor is at row ", picture.row + 1,
               ", column ", picture.column + 1, ']');
  }

  void end() { process_.terminate(); }

 private:
  Picture look() {
    const std::scoped_lock lock(mutex_);
    return screen_.look();
  }

  std::string state() {
    const auto is_waiting = process_.foreground().input_waiting;
    if (const Result* result = process_.poll()) return "ended: " + describe_end(*result);
    if (!is_waiting) return "running, and may be waiting for input";
    return *is_waiting ? "waiting for input" : "running, not waiting for input";
  }

  Process process_;
  std::mutex mutex_;
  Screen screen_;
};

class Terminals {
 public:
  explicit Terminals(Session& session) : session_(session) {}

  Reply open(const Call& call) {
    constexpr const char* kBestShell =
        R"(shell=sh; command -v bash >/dev/null && shell=bash; exec $shell ${1:+-c "$1"})";
    const Command command{.argv = {"/bin/sh", "-c", kBestShell, "sh", call.text("command")},
                          .env = {"TERM=xterm-256color"},
                          .terminal = TerminalSize{call.number("rows"), call.number("cols")},
                          .grant_program = false};
    const std::shared_ptr<Sandbox> sandbox = session_.sandbox();
    std::unique_lock lock(mutex_);
    if (open_.size() >= kMostTerminals) {
      throw PolicyError(cat(kMostTerminals, " terminals are open; close one first"));
    }
    news_of_denials(*sandbox);  // those until now are not this terminal's
    const auto terminal = std::make_shared<Terminal>(*sandbox, command, call.stop);
    const int number = ++opened_;
    open_[number] = terminal;
    lock.unlock();

    const std::string shown = show(*terminal, call);
    lock.lock();
    if (call.stop.stop_requested()) open_.erase(number);  // nobody will learn its number
    return {cat("[terminal ", number, "]\n", shown)};
  }

  Reply type(const Call& call) {
    const auto terminal = find(call);
    terminal->type(call.text("text"), call.arguments.at("keys"), call.stop);
    return {show(*terminal, call)};
  }

  Reply read(const Call& call) { return {show(*find(call), call)}; }

  Reply close(const Call& call) {
    const auto terminal = find(call);
    {
      const std::scoped_lock lock(mutex_);
      open_.erase(call.number("terminal"));
    }
    terminal->end();
    return {"[closed]"};
  }

 private:
  std::shared_ptr<Terminal> find(const Call& call) {
    const std::scoped_lock lock(mutex_);
    const auto found = open_.find(call.number("terminal"));
    if (found == open_.end()) throw PolicyError("no such terminal is open; use terminal_open");
    return found->second;
  }

  std::string show(Terminal& terminal, const Call& call) {
    const std::string screen =
        terminal.show(std::chrono::seconds(call.number("wait_seconds")), call.stop);
    const std::shared_ptr<Sandbox> sandbox = session_.sandbox();
    const std::scoped_lock lock(mutex_);
    const std::string denials = describe_denials(news_of_denials(*sandbox));
    return denials.empty() ? screen : cat(screen, '\n', denials);
  }

  // A command's own come only at its end, so these are the sandbox's since the last look.
  std::vector<Denial> news_of_denials(const Sandbox& sandbox) {
    std::vector<Denial> news;
    std::map<std::string, std::uint64_t> counts;
    const Json live = Json::parse(sandbox.inspect());
    for (Denial& denial : protocol::read_denials(live.at("denials"))) {
      const std::string key = cat(denial.operation, '\0', denial.target, '\0', denial.program);
      counts[key] = denial.count;
      if (denial.count != denial_counts_[key]) news.push_back(std::move(denial));
    }
    denial_counts_ = std::move(counts);
    return news;
  }

  Session& session_;
  std::mutex mutex_;
  int opened_ = 0;
  std::map<int, std::shared_ptr<Terminal>> open_;
  std::map<std::string, std::uint64_t> denial_counts_;
};

}  // namespace

void add_terminal_tools(Tools& tools, Session& session) {
  using enum Parameter::Type;
  const auto terminals = std::make_shared<Terminals>(session);
  const Parameter number{"terminal", Number, "Its number, from terminal_open",
                         {},         1,      1'000'000'000};
  const Parameter wait{
      "wait_seconds", Number, "The longest to wait until it needs input or ends", 10, 0, 3600};
  tools.push_back(
      {"terminal_open",
       "Start an interactive program, such as a REPL, a debugger or an editor, on a terminal "
       "of its own. Gives the terminal's number, its screen, and whether it waits for input.",
       {{"command", Text, "A shell line; by default an interactive shell", ""},
        {"rows", Number, "The screen's height", 40, 2, 100},
        {"cols", Number, "The screen's width", 120, 10, 250},
        wait},
       std::bind_front(&Terminals::open, terminals)});
  tools.push_back({"terminal_type",
                   "Type into a terminal. Gives its screen, and whether it waits for input.",
                   {number,
                    {"text", Text, "Typed as it is; a newline sends a line", ""},
                    {"keys", Texts, kKeyNames, Json::array()},
                    wait},
                   std::bind_front(&Terminals::type, terminals)});
  tools.push_back({"terminal_read",
                   "Get a terminal's screen, and whether it waits for input.",
                   {number, wait},
                   std::bind_front(&Terminals::read, terminals),
                   /*only_reads=*/true});
  tools.push_back({"terminal_close",
                   "End a terminal's program, and all that it started.",
                   {number},
                   std::bind_front(&Terminals::close, terminals)});
}

}  // namespace sandlock::mcp
