// The public C++ interface, against the real supervisor.
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <future>
#include <thread>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "sandlock/sandlock.hpp"
#include "support/catch.hpp"

using namespace sandlock;
using namespace std::chrono_literals;

namespace {

static_assert(!std::is_copy_constructible_v<Process> && std::is_nothrow_move_assignable_v<Process>);
static_assert(!std::is_copy_constructible_v<Sandbox> && std::is_nothrow_move_assignable_v<Sandbox>);

Sandbox either_kind() {
  const Policy policy{.grace = 50ms};
  return GENERATE(false, true) ? Sandbox::start(policy) : Sandbox::per_command(policy);
}

Command shell(const std::string& script) {
  return {.argv = {"sh", "-c", script}};
}

// Prints the pid of a daemon that ignores SIGTERM, and stays.
Command tree(Stdio out = Stdio::piped()) {
  Command command = shell("trap '' TERM; setsid sleep 600 >/dev/null 2>&1 & echo $!; sleep 600");
  command.out = out;
  return command;
}

pid_t read_pid(Process& process) {
  return to_number<pid_t>(trim(process.read().value())).value();
}

bool exists(pid_t pid) {
  return std::filesystem::exists(cat("/proc/", pid));
}

bool readable(int fd, int timeout_ms) {
  pollfd state{fd, POLLIN, 0};
  return poll(&state, 1, timeout_ms) > 0;
}

auto open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

}  // namespace

TEST_CASE("a run captures, feeds and times out", "[client]") {
  const Sandbox sandbox = either_kind();
  const Result result =
      sandbox.run({.argv = {"sh", "-c", "cat; echo e >&2; exit 3"}, .input = "i"});
  CHECK(result.out == "i");
  CHECK(result.err == "e\n");
  CHECK(result.exit_code == 3);
  CHECK(sandbox.run({.argv = {"no-such-program"}}).status == 127);
  CHECK(sandbox.run({.argv = {"sleep", "600"}, .timeout = 10ms}).reason == ExitReason::Timeout);
  CHECK(sandbox.spawn({.argv = {"sleep", "600"}}).wait(10ms).reason == ExitReason::Timeout);
}

TEST_CASE("a wrong command is refused", "[client]") {
  const Sandbox sandbox = Sandbox::per_command({});
  for (const Command& command : std::vector<Command>{
           {},
           {.argv = {"true"}, .timeout = 0ms},
           {.argv = {"true"}, .timeout = -1ms},
           {.argv = {"true"}, .input = "", .in = Stdio::inherit()},
           {.argv = {"true"}, .in = Stdio::capture()},
           {.argv = {"true"}, .out = Stdio::descriptor(-1)},
           {.argv = {"true"}, .parked = true},
       }) {
    CHECK_THROWS_AS(sandbox.run(command), PolicyError);
  }
  CHECK_THROWS_AS(sandbox.inspect(), PolicyError);
  CHECK_THROWS_AS(submit({}), PolicyError);
}

TEST_CASE("a stop token ends the tree before Cancelled is thrown", "[client]") {
  const Sandbox sandbox = either_kind();
  std::stop_source source;
  const Pipe pipe = make_pipe();
  auto daemon = std::async(std::launch::async, [&] {
    std::string line(32, '\0');
    line.resize(read(pipe.read.get(), line.data(), line.size()));
    source.request_stop();
    return to_number<pid_t>(trim(line)).value();
  });
  Command command = tree(Stdio::descriptor(pipe.write.get()));
  command.timeout = 600s;
  CHECK_THROWS_AS(sandbox.run(command, source.get_token()), Cancelled);
  CHECK_FALSE(exists(daemon.get()));

  CHECK_THROWS_AS(sandbox.run(command, source.get_token()), Cancelled);
  CHECK_THROWS_AS(sandbox.spawn(command, source.get_token()), Cancelled);
  CHECK_FALSE(readable(pipe.read.get(), 0));
}

TEST_CASE("destroying a handle ends its tree", "[client]") {
  pid_t daemon = 0;
  {
    Sandbox sandbox = either_kind();
    Process process = sandbox.spawn(tree());
    const pid_t first = read_pid(process);
    process = sandbox.spawn(tree());
    CHECK_FALSE(exists(first));
    daemon = read_pid(process);
    CHECK(exists(daemon));
  }
  CHECK_FALSE(exists(daemon));
}

TEST_CASE("a kept command lasts as long as its sandbox", "[client]") {
  pid_t daemon = 0;
  {
    const Sandbox sandbox = Sandbox::start({});
    {
      Process process = sandbox.spawn(tree());
      daemon = read_pid(process);
      process.keep();
      process.discard(process.take(StreamId::Out));
    }
    CHECK(sandbox.run(shell(cat("kill -0 ", daemon))).success());
  }
  CHECK_FALSE(exists(daemon));
  CHECK_THROWS_AS(Sandbox::per_command({}).spawn(tree()).keep(), PolicyError);
}

TEST_CASE("an event loop sees the end even if another thread read it", "[client]") {
  const Sandbox sandbox = either_kind();
  Process process = sandbox.spawn(tree());
  const pid_t daemon = read_pid(process);
  CHECK(process.poll() == nullptr);
  const int fd = process.fd();
  CHECK_FALSE(readable(fd, 0));
  std::jthread([&] { process.terminate(); }).join();
  CHECK(readable(fd, 0));
  REQUIRE(process.poll() != nullptr);
  CHECK(process.poll()->reason == ExitReason::Killed);
  CHECK_FALSE(exists(daemon));
}

TEST_CASE("a sandbox closes without blocking, under running commands", "[client]") {
  Sandbox sandbox = Sandbox::start({.grace = 50ms});
  Process process = sandbox.spawn(tree());
  const pid_t daemon = read_pid(process);
  CHECK(sandbox.poll() == nullptr);
  sandbox.request_close();
  while (sandbox.poll() == nullptr) readable(sandbox.fd(), -1);
  CHECK_FALSE(exists(daemon));
  CHECK(process.wait().reason == ExitReason::Killed);
  CHECK_THROWS_AS(sandbox.run(shell("true")), SandboxError);
}

TEST_CASE("pipes neither deadlock nor raise SIGPIPE", "[client]") {
  const Sandbox sandbox = either_kind();
  const std::string data(4U << 20U, 'x');
  Process process = sandbox.spawn({.argv = {"tee", "/dev/stderr"},
                                   .in = Stdio::piped(),
                                   .out = Stdio::piped(),
                                   .err = Stdio::piped()});
  CHECK(process.write(data) == data.size());
  CHECK(process.wait().success());
  for (const StreamId stream : {StreamId::Out, StreamId::Err}) {
    std::string all;
    for (std::string chunk; !(chunk = process.read({}, stream).value()).empty();) all += chunk;
    CHECK((all == data));
  }

  const auto before = std::signal(SIGPIPE, SIG_DFL);
  Process deaf = sandbox.spawn({.argv = {"true"}, .in = Stdio::piped()});
  CHECK_THROWS_AS(deaf.write(data), SandboxError);
  std::signal(SIGPIPE, before);
  Process busy = sandbox.spawn({.argv = {"sleep", "600"}, .in = Stdio::piped()});
  CHECK(busy.write(data, 1ms) < data.size());
}

TEST_CASE("threads share a sandbox and a process", "[client]") {
  const auto before = open_descriptors();
  {
    const Sandbox sandbox = either_kind();
    Process shared = sandbox.spawn({.argv = {"cat"}, .terminal = TerminalSize()});
    std::atomic<int> right = 0;
    const std::jthread waiter([&] { shared.wait(); });
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 1; round <= 5; ++round) {
          shared.resize({round, round});
          shared.write("x\n");
          shared.read(0ms);
          const bool echoed = sandbox.run(shell(cat("echo ", round))).out == cat(round, '\n');
          if (echoed && shared.foreground().pgid == shared.pid()) ++right;
        }
      });
    }
    threads.clear();
    shared.kill();
    CHECK(right == 40);
  }
  CHECK(open_descriptors() == before);
}

TEST_CASE("a pipeline joins its stages, and a stop token ends the wait for it", "[client]") {
  const Sandbox first = either_kind();
  const Sandbox second = Sandbox::per_command({.grace = 50ms});
  const Result result =
      submit(std::array{Stage{&first, shell("echo ab")}, Stage{&second, shell("rev")}}).wait();
  CHECK(result.out == "ba\n");
  CHECK(result.stages.size() == 2);

  Process process = submit(std::array{Stage{&first, tree(Stdio::capture())},
                                      Stage{&second, {.argv = {"cat"}, .out = Stdio::piped()}}});
  const pid_t daemon = read_pid(process);
  const std::stop_source source;
  const std::jthread stopper([&] { source.request_stop(); });
  CHECK_THROWS_AS(process.wait({}, source.get_token()), Cancelled);
  CHECK(!exists(daemon));
}

TEST_CASE("a handler decides what would be refused, and rules can change") {
  const std::string folder = std::filesystem::canonical(".");
  const Command list{.argv = {"ls", folder}};
  const Policy policy{.ask = true};
  Sandbox sandbox = GENERATE(false, true) ? Sandbox::start(policy) : Sandbox::per_command({});
  REQUIRE(sandbox.run(list).status != 0);

  std::atomic<int> asked = 0;
  sandbox.on_access([&](const AccessRequest& request) {
    if (++asked > 1) throw std::runtime_error("on purpose");
    return request.target == folder ? Answer::Once : Answer::No;
  });
  REQUIRE(sandbox.run(list).status == 0);
  REQUIRE(sandbox.run(list).status != 0);
  REQUIRE(asked == 2);

  Sandbox lasting = Sandbox::start({.adjustable = true});
  lasting.allow({.fs_readable = {"."}});
  REQUIRE(lasting.run(list).status == 0);
  lasting.revoke({.fs_readable = {"."}});
  REQUIRE(lasting.run(list).status != 0);
  REQUIRE_THROWS_AS(lasting.allow({.isolate = true}), PolicyError);
}

TEST_CASE("a fork starts from its parent's files, and its writes wait for a commit", "[client]") {
  const std::string folder = std::filesystem::canonical(".") / "forked";
  std::filesystem::create_directory(folder);
  Sandbox parent = Sandbox::start({.workdir = folder});
  REQUIRE(parent.run(shell("echo parent > log")).status == 0);
  Sandbox child = parent.fork();
  REQUIRE(parent.run(shell("rm log")).status == 0);
  CHECK(parent.close().workspace.empty());

  REQUIRE(child.run(shell("echo child >> log")).status == 0);
  const std::string pending = child.close().workspace;
  CHECK(std::filesystem::is_empty(folder));
  const std::string snapshot = snapshot_workspace(pending);
  commit_workspace(pending);
  CHECK(read_file(folder + "/log") == "parent\nchild\n");
  discard_workspace(snapshot);
  CHECK_THROWS_AS(run({.from_snapshot = snapshot}, shell("true")), SandboxError);
}
