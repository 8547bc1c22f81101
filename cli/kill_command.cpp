#include <poll.h>

#include <csignal>
#include <list>

#include "base/process.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/report.hpp"
#include "policy/units.hpp"
#include "protocol/connection.hpp"
#include "protocol/ended.hpp"
#include "protocol/stall_watch.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto kKillPatience = 10s;
constexpr auto kGlance = 100ms;

// Of a sandbox that has ended already.
void drop_record(const std::string& name) {
  std::optional<protocol::EndedRecord> record;
  try {
    record = protocol::read_ended(name);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): one that is cut short goes too
  }
  if (!protocol::forget_ended(name)) protocol::throw_no_such_sandbox(name);
  if (record) report_kept({.workspace = record->outcome.workspace});
}

// One sandbox that has been told to end.
class Victim {
 public:
  Victim(std::string name, Fd socket, const protocol::request::Kill& request)
      : name_(std::move(name)), connection_(std::move(socket)) {
    supervisor_ = peer_of(connection_.fd()).pid;
    supervisor_exit_ = open_pidfd(supervisor_);
    // The first reply shows that it is awake; the second may take as long as the grace.
    connection_.send_if_ready(protocol::request::Status{});
    connection_.send_if_ready(request);
  }

  // False if its workspace could not be settled.
  bool await_end() {
    const auto ended = await_ended();
    if (ended && !ended->survivors.empty()) {
      std::string text = cat("these processes of ", quote(name_), " outlived SIGKILL:");
      for (const pid_t pid : ended->survivors) text += cat(' ', pid);
      throw SandboxError(text);
    }
    pollfd exit{supervisor_exit_.get(), POLLIN, 0};
    if (supervisor_exit_) poll(&exit, 1, std::chrono::milliseconds(kKillPatience).count());
    protocol::forget_ended(name_);
    if (!ended) return true;
    const Outcome& outcome = ended->outcome;
    report_end(outcome);
    report_kept(outcome);
    return outcome.workspace.empty() || outcome.status != kStatusFailure;
  }

 private:
  // Nothing if it was ending anyway.
  std::optional<protocol::reply::Ended> await_ended() {
    bool awake = false;
    try {
      for (auto waited = 0ms; awake || waited < kKillPatience; waited += kGlance) {
        protocol::wake_supervisor(supervisor_);  // each time, since a job may stop again
        const auto message = connection_.receive_for(kGlance);
        if (!message) continue;
        awake = true;
        if (const auto* ended = message->get<protocol::reply::Ended>()) return *ended;
      }
    } catch (const SandboxError&) {
      if (!awake) return std::nullopt;
      throw SandboxError(
          cat("the supervisor of ", quote(name_), " died; its init is ending the rest"));
    }
    throw SandboxError(cat("sandbox ", quote(name_),
                           " does not answer; SIGKILL its supervisor, pid ", supervisor_,
                           ", and its init will end the rest"));
  }

  std::string name_;
  protocol::Connection connection_;
  pid_t supervisor_ = 0;
  Fd supervisor_exit_;
};

}  // namespace

int kill_command(const Arguments& arguments) {
  Parser parser("kill", "End sandboxes: SIGTERM, the grace, then SIGKILL.");
  Arguments names;
  protocol::request::Kill request{.orderly = true};
  parser.positionals("NAME", "The sandboxes", names);
  parser.option("--grace", "DURATION", "In place of each sandbox's own",
                [&](const std::string& text) { request.grace = parse_duration(text); });
  parser.parse(arguments);

  raise_descriptor_limit();
  // One failure spares none of the others, and all of them get their grace at the same time.
  int status = 0;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      complain(error.what());
      status = kStatusFailure;
    }
  };
  std::list<Victim> victims;
  for (const std::string& name : names) {
    attempt([&] {
      if (auto socket = protocol::find_sandbox(name)) {
        victims.emplace_back(name, std::move(*socket), request);
      } else {
        drop_record(name);
      }
    });
  }
  for (Victim& victim : victims) {
    attempt([&] {
      if (!victim.await_end()) status = kStatusFailure;
    });
  }
  return status;
}

}  // namespace sandlock::cli
