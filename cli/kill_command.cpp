#include <poll.h>

#include <csignal>
#include <list>

#include "base/process.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "policy/units.hpp"
#include "protocol/connection.hpp"
#include "protocol/ended.hpp"
#include "protocol/messages.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {
namespace {

using namespace std::chrono_literals;
using protocol::Json;

constexpr auto kKillPatience = 10s;
constexpr auto kGlance = 100ms;

// One sandbox that has been told to end.
class Victim {
 public:
  Victim(std::string name, Fd socket, const Json& request)
      : name_(std::move(name)), connection_(std::move(socket)) {
    const ucred peer = peer_of(connection_.fd());
    supervisor_ = read_process(peer.pid);
    supervisor_exit_ = open_pidfd(peer.pid);
    // The first reply shows that it is awake; the second may take as long as the grace.
    send_with_fds(
        connection_.fd(),
        protocol::encode_frame({{"type", "status"}}, 0) + protocol::encode_frame(request, 0), {});
  }

  void await_end() {
    const auto outcome = await_outcome();
    if (outcome && !outcome->body.at("survivors").empty()) {
      throw SandboxError(cat("these processes of ", quote(name_),
                             " outlived SIGKILL: ", outcome->body["survivors"].dump()));
    }
    pollfd exit{supervisor_exit_.get(), POLLIN, 0};
    if (supervisor_exit_) poll(&exit, 1, std::chrono::milliseconds(kKillPatience).count());
    protocol::forget_ended(name_);
    if (!outcome) return;
    const std::string error = protocol::get_outcome(*outcome).error;
    if (!error.empty()) complain(error);
  }

 private:
  std::optional<protocol::Frame> receive() {
    // A job that was stopped with Ctrl-Z has to run in order to end, and may stop again.
    const auto now = supervisor_ ? read_process(supervisor_->pid) : std::nullopt;
    if (supervisor_ && now && now->stopped()) signal_process(*supervisor_, SIGCONT);
    return connection_.receive_for(kGlance);
  }

  // Nothing if it was ending anyway.
  std::optional<protocol::Frame> await_outcome() {
    bool awake = false;
    try {
      for (auto waited = 0ms; awake || waited < kKillPatience; waited += kGlance) {
        auto frame = receive();
        if (frame && std::exchange(awake, true)) return frame;
      }
    } catch (const SandboxError&) {
      if (!awake) return std::nullopt;
      throw SandboxError(
          cat("the supervisor of ", quote(name_), " died; its init is ending the rest"));
    }
    throw SandboxError(cat("sandbox ", quote(name_),
                           " does not answer; SIGKILL its supervisor, pid ",
                           supervisor_ ? supervisor_->pid : 0, ", and its init will end the rest"));
  }

  std::string name_;
  protocol::Connection connection_;
  std::optional<ProcessInfo> supervisor_;
  Fd supervisor_exit_;
};

}  // namespace

int kill_command(const Arguments& arguments) {
  Parser parser("kill", "End sandboxes: SIGTERM, the grace, then SIGKILL.");
  Arguments names;
  Json request{{"type", "kill"}};
  parser.positionals("NAME", "The sandboxes", names);
  parser.option(
      "--grace", "DURATION", "In place of each sandbox's own",
      [&](const std::string& text) { request["grace_ms"] = parse_duration(text).count(); });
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
      } else if (!protocol::forget_ended(name)) {
        protocol::throw_no_such_sandbox(name);
      }
    });
  }
  for (Victim& victim : victims) attempt([&] { victim.await_end(); });
  return status;
}

}  // namespace sandlock::cli
