// `run` and `start`: the commands that make a sandbox.
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/command_flags.hpp"
#include "cli/commands.hpp"
#include "cli/image_commands.hpp"
#include "cli/output.hpp"
#include "cli/owned_sandbox.hpp"
#include "cli/policy_flags.hpp"
#include "cli/report.hpp"
#include "cli/terminal_client.hpp"
#include "cli/unsupervised.hpp"
#include "confine/self.hpp"
#include "plan/plan.hpp"
#include "policy/checks.hpp"
#include "supervisor/secrets/sources.hpp"
#include "supervisor/supervisor.hpp"

namespace sandlock::cli {
namespace {

// tcgetsid answers only for our controlling terminal, or for a master.
bool streams_are_our_terminal() {
  return std::ranges::all_of(std::array{0, 1, 2},
                             [](int stream) { return tcgetsid(stream) == getsid(0); });
}

void show_warnings(const protocol::reply::Created& created, const Report& report) {
  for (const std::string& warning : created.warnings) report.warn(warning);
}

void apply_dry_run(Policy& policy) {
  if (!policy.workdir && !policy.from_snapshot && !policy.workspace)
    throw PolicyError("--dry-run previews a workspace; add --workdir DIR");
  policy.on_exit = policy.on_error = BranchAction::Abort;
}

Outcome run_on_pty(const supervisor::RunOrder& order, const Report& report) {
  OwnedSandbox sandbox(supervisor::value_descriptors(order.policy));
  show_warnings(sandbox.create(order.policy, order.name, /*detached=*/false), report);
  protocol::SpawnRequest request = order.command;
  request.main = true;
  return run_in_terminal(sandbox.connection(), sandbox.supervisor(), request);
}

}  // namespace

int run_command(const Arguments& arguments) {
  Parser parser("run", "Run a command in a new sandbox.");
  const CommandFlags command(parser);
  supervisor::RunOrder order;
  bool interactive = false;
  bool dry_run = false;
  bool unsupervised = false;
  parser.flag("-i,--interactive", "Hand it this terminal, even if a stream is redirected",
              interactive);
  add_name_flag(parser, order.name);
  const StatusFlag status(parser);
  parser.flag("--dry-run", "List the changes to --workdir, and discard them", dry_run);
  parser.flag("--no-supervisor", "Apply only what the kernel enforces, and exec", unsupervised);
  const Report report(parser);
  const PolicyFlags flags(parser);

  Policy policy;
  const Outcome outcome = StatusFlag::guard([&] {
    parser.parse(arguments);
    order.command = command.request();
    order.policy = flags.resolve(order.command.argv);
    if (dry_run) apply_dry_run(order.policy);
    // The supervisor would pull it too, but in silence.
    if (!unsupervised && (order.policy.image || order.command.argv.empty())) {
      const Arguments of_image = prepare_image(order.policy, report.is_quiet());
      if (order.command.argv.empty()) order.command.argv = of_image;
    }
    check_argv(order.command.argv);
    policy = order.policy;
    if (unsupervised) {
      if (order.command.timeout || order.command.tty || order.name || status.given()) {
        throw PolicyError("--timeout, --tty, --name and --status-fd need a supervisor");
      }
      const auto plain = plan::plain_project(policy);
      return exec_unsupervised(plain.value_or(policy), order.command.argv, [&] {
        if (plain) report.warn("without a supervisor there is no private home, /tmp or loopback");
        report.warn(cat("with --no-supervisor, ", confine::kUnsupervisedLosses));
      });
    }
    if (order.command.tty) return run_on_pty(order, report);
    order.command.foreground = interactive || streams_are_our_terminal();
    order.warn = [&](const std::string& warning) { report.warn(warning); };
    order.keep_stdout = dry_run;
    return supervisor::run_sandbox(std::move(order));
  });

  for (const Change& change : dry_run ? outcome.changes : std::vector<Change>{}) {
    print(cat(change.kind, "  ", escape(change.path), '\n'));
  }
  report.after_run(policy, outcome);
  status.write(outcome);
  return exit_like(outcome);
}

int start_command(const Arguments& arguments) {
  Parser parser("start", "Start a sandbox in the background, and print its name.");
  const CommandFlags command(parser);
  std::optional<std::string> name;
  add_name_flag(parser, name);
  const Report report(parser);
  const PolicyFlags flags(parser);
  parser.parse(arguments);

  protocol::SpawnRequest request = command.request();
  const Policy policy = flags.resolve(request.argv);
  if (request.argv.empty() && (request.tty || request.timeout)) {
    throw PolicyError("--tty and --timeout need a command; add one, as in -- bash");
  }
  if (policy.image) prepare_image(policy, report.is_quiet());
  OwnedSandbox sandbox(supervisor::value_descriptors(policy));
  const protocol::reply::Created created = sandbox.create(policy, name, /*detached=*/true);
  show_warnings(created, report);
  if (!request.argv.empty()) {
    using enum protocol::Stream;
    request.streams = {Null, Log, Log};
    request.main = true;
    request.bound = false;
    if (sandbox.connection().request(request).expect<protocol::reply::Started>().pid == 0) {
      const Outcome outcome =
          sandbox.connection().receive().expect<protocol::reply::Exited>().outcome;
      report.after_run(policy, outcome);
      if (outcome.status == kStatusNotFound && !name && std::ranges::count(arguments, "--") == 0) {
        report.warn("to name a sandbox, write --name NAME");
      }
      return outcome.status;
    }
  }
  // Printed first: a sandbox whose name nobody learnt should not stay.
  print(cat(created.name, '\n'));
  sandbox.release();
  return 0;
}

int supervise_command(const Arguments& arguments) {
  constexpr int kOwner = 3;
  struct stat info{};
  if (!arguments.empty() || fstat(kOwner, &info) != 0 || !S_ISSOCK(info.st_mode)) {
    throw PolicyError("`supervise` is started by the SDKs; see sandlock-protocol(7)");
  }
  close_others(kOwner + 1);
  fcntl(kOwner, F_SETFD, FD_CLOEXEC);  // so that no fd:3 takes it for the caller's
  return supervisor::supervise(Fd(kOwner));
}

}  // namespace sandlock::cli
