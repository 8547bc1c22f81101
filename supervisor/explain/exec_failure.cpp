#include "supervisor/explain/exec_failure.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "supervisor/explain/coverage.hpp"
#include "supervisor/explain/interpreter.hpp"

namespace sandlock::supervisor {
namespace {

constexpr int kMostInterpreters = 6;

// What keeps a file that exists from being executed, whatever the grants.
std::string own_fault(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return "";
  if (S_ISDIR(status.st_mode)) return "is a folder";
  if ((status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0) return "is not executable (chmod +x)";
  return "";
}

// Follows the program's #! lines and loader to the first that the kernel could not use.
std::string interpreter_fault(std::string path, int error, const Layout& layout) {
  const explain::Coverage coverage(layout.grants);
  for (int depth = 0; depth < kMostInterpreters; ++depth) {
    const auto next = explain::interpreter_of(open_path(path, O_PATH).get());
    if (!next) break;
    const std::string what =
        cat("its ", next->is_loader ? "loader " : "#! interpreter ", quote(next->path));
    const auto real =
        real_path(layout.cwd.empty() ? next->path : join_path(layout.cwd, next->path));
    if (!real) {
      if (next->path.ends_with('\r')) {
        return what + " was not found; the script has Windows line ends (CRLF)";
      }
      return what + (errno == ENOENT ? " was not found" : ": " + describe_errno(errno));
    }
    if (const std::string fault = own_fault(*real); !fault.empty()) return cat(what, ' ', fault);
    if (!coverage.permits(*real, explain::Operation::Execute)) {
      return cat(what, " is not granted; add -r ", shell_quote(*real));
    }
    if (error == ENOENT && next->is_loader) return what + " was not found inside the sandbox";
    path = *real;
  }
  return "";
}

std::string cause_of(const Program& program, int error, const Layout& layout) {
  if (error == ENOEXEC) return "it is no program for this machine, and has no #! line";
  if (error != ENOENT && error != EACCES) return "";
  if (program.file) return interpreter_fault(*program.file, error, layout);
  for (const std::string& path : program.paths) {
    const std::string fault = own_fault(layout.cwd.empty() ? path : join_path(layout.cwd, path));
    if (!fault.empty()) return cat(path == program.name ? "it" : quote(path), ' ', fault);
  }
  return "";
}

}  // namespace

std::string explain_exec_failure(const Program& program, int error, const Layout& layout) {
  if (error == ENOENT && !program.file) return cat(quote(program.name), ": command not found");
  const std::string cause = cause_of(program, error, layout);
  return cat("cannot execute ", quote(program.name), ": ",
             cause.empty() ? describe_errno(error) : cause);
}

}  // namespace sandlock::supervisor
