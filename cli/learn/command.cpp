#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/learn/inference.hpp"
#include "cli/learn/tracer.hpp"
#include "cli/output.hpp"
#include "cli/report.hpp"
#include "explain/exec_failure.hpp"
#include "policy/checks.hpp"
#include "policy/profile/profile.hpp"
#include "policy/profile/store.hpp"
#include "policy/units.hpp"

namespace sandlock::cli {
namespace {

// The command's TMPDIR. A sandbox has a private one too, so what happens there needs no grant.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    const std::string parent = real_path(environment("TMPDIR").value_or("/tmp")).value_or("/tmp");
    path_ = join_path(parent, "sandlock-XXXXXX");
    if (mkdtemp(path_.data()) == nullptr) fail("make a folder in " + quote(parent));
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { remove_tree(path_); }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// Checked before the command runs, and replaced whole afterwards.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path)
      : action_("write " + quote(path)), path_(real_path(path).value_or(path)) {
    struct stat status{};
    if (stat(path_.c_str(), &status) == 0) {
      if (S_ISDIR(status.st_mode)) fail(action_, EISDIR);
      check(access(path_.c_str(), W_OK), action_);
      mode_ = status.st_mode;
      holds_text_ = S_ISREG(mode_) && status.st_size > 0;
    }
    if (S_ISREG(mode_)) check(access(parent_path(path_).c_str(), W_OK | X_OK), action_);
  }

  [[nodiscard]] bool holds_text() const { return holds_text_; }

  void write(std::string_view text) const {
    if (!S_ISREG(mode_)) {
      const Fd stream = open_path(path_, O_WRONLY | O_NOCTTY);
      if (!stream || !write_all(stream.get(), text)) fail(action_);
      return;
    }
    std::string draft = path_ + ".XXXXXX";
    const Fd file(check(mkstemp(draft.data()), action_));
    if (!write_all(file.get(), text) || fchmod(file.get(), mode_ & ACCESSPERMS) != 0 ||
        fsync(file.get()) != 0 || rename(draft.c_str(), path_.c_str()) != 0) {
      const int error = errno;
      unlink(draft.c_str());
      fail(action_, error);
    }
  }

 private:
  std::string action_;
  std::string path_;
  mode_t mode_ = S_IFREG | S_IRUSR | S_IWUSR;  // it holds the command's arguments
  bool holds_text_ = false;
};

struct Order {
  learn::TraceRequest request;
  std::optional<std::string> output;
  std::optional<std::string> merge;
};

Order parse_order(const Arguments& arguments) {
  Parser parser(
      "learn",
      "Run a trusted command UNCONFINED, and write the profile under which it runs again.");
  Order order;
  std::optional<std::string> script;
  parser.command(order.request.argv);
  parser.option("-o,--output", "FILE", "Write it there instead of to stdout",
                [&](const std::string& path) { order.output = path; });
  parser.option("--merge", "FILE", "Add to this profile, in place unless -o is given",
                [&](const std::string& path) { order.merge = path; });
  parser.option("-t,--timeout", "DURATION", "End the command then, and keep what was learned",
                [&](const std::string& text) { order.request.timeout = parse_timeout(text); });
  parser.option("-e,--exec-shell", "CMD", "Run a line with /bin/sh -c",
                [&](const std::string& text) { script = text; });
  parser.parse(arguments);
  if (script && !order.request.argv.empty()) {
    throw PolicyError("give either -e or a command, not both");
  }
  if (script) order.request.argv = {"/bin/sh", "-c", *script};
  check_argv(order.request.argv);
  if (!order.output) order.output = order.merge;
  if (order.output && order.output->empty()) throw PolicyError("the file's name is empty");
  return order;
}

int status_of(const learn::TraceResult& result) {
  if (result.timed_out) return kStatusTimeout;
  return WIFEXITED(result.wait_status) ? WEXITSTATUS(result.wait_status)
                                       : 128 + WTERMSIG(result.wait_status);
}

learn::TraceResult watch(learn::TraceRequest& request, const Policy& known, learn::Lesson& lesson) {
  const TemporaryFolder temporary;
  learn::FileUses files;
  learn::SocketWatch sockets(files);
  request.temporary_folder = temporary.path();
  request.calls = cat(learn::file_calls(), ' ', learn::SocketWatch::kCalls);
  request.read_size = learn::SocketWatch::kReadSize;
  request.observe = [&](const learn::Tracee& tracee) {
    learn::Completion completion = sockets.watch(tracee);
    return completion ? completion : learn::watch_files(tracee, files);
  };
  const learn::TraceResult result = learn::trace(request);
  learn::infer_files(files, known, temporary.path(), lesson);
  learn::infer_sockets(sockets.uses(), known, lesson);
  return result;
}

}  // namespace

int learn_command(const Arguments& arguments) {
  Order order = parse_order(arguments);
  const Arguments& argv = order.request.argv;
  Policy known;
  std::string text;
  if (order.merge) {
    text = profile::read_path(*order.merge).text;
    known = profile::load_file(*order.merge).policy;
  } else {
    text = profile::to_toml({}, std::ranges::all_of(argv, is_utf8) ? argv : Arguments{});
  }
  std::optional<OutputFile> output;
  if (order.output) output.emplace(*order.output);
  order.request.output_to_stderr = !output;

  complain(cat("learning from ", quote(argv.front()), ", which runs unconfined"));
  learn::Lesson lesson;
  const learn::TraceResult result = watch(order.request, known, lesson);
  if (result.exec_error != 0) {
    const auto program =
        plan::Program::find(argv.front(), plan::sandbox_environment({}, "", ""), "");
    // execvp reports a closed folder on PATH, even if the program is nowhere.
    const auto exists = [](const std::string& path) { return access(path.c_str(), F_OK) == 0; };
    const bool nowhere =
        argv.front().find('/') == std::string::npos && std::ranges::none_of(program.paths, exists);
    const int error = nowhere ? ENOENT : result.exec_error;
    const rules::Rules unconfined({}, {.grants = {{"/", rules::Level::Write}}});
    report_error(explain::explain_exec_failure(program, error, {unconfined}));
    return explain::exec_failure_status(error);
  }

  text = profile::add_entries(text, lesson.entries);
  for (const std::string& note : lesson.notes) complain(note);
  const int status = status_of(result);
  if (status != 0) {
    complain(cat("the command ", result.timed_out ? "timed out" : cat("ended with status ", status),
                 ", so the profile may be incomplete"));
  }
  // A timeout or a signal is how a server's run is meant to end.
  const bool failed = !result.timed_out && status > 0 && status < 128;
  if (output && failed && output->holds_text() && order.output != order.merge) {
    complain(cat("left ", quote(*order.output), " as it was; --merge adds to it"));
    output.reset();
  }
  if (output) {
    output->write(text);
    complain("wrote the profile; use it with --profile-file " + shell_quote(*order.output));
  } else {
    print(text);
  }
  if (WIFSIGNALED(result.wait_status) && WTERMSIG(result.wait_status) == SIGINT) die_of(SIGINT);
  return status;
}

}  // namespace sandlock::cli
