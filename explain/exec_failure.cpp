#include "explain/exec_failure.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "confine/grants.hpp"
#include "explain/interpreter.hpp"
#include "explain/path_use.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::explain {
namespace {

// What keeps a file that exists from being executed, whatever the grants.
std::string own_fault(const Fd& file) {
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return "";
  if (S_ISDIR(status.st_mode)) return "is a folder";
  if ((status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0) return "is not executable (chmod +x)";
  return "";
}

Fd find_inside(const std::string& path, const ExecPlace& place) {
  return open_inside(place.root, place.cwd.empty() ? path : join_path(place.cwd, path), O_PATH);
}

std::string why_missing(const std::string& path, int error) {
  if (error != ENOENT) return "cannot be reached: " + describe_errno(error);
  if (path.ends_with('\r')) return "was not found; the script has Windows line ends (CRLF)";
  return access(path.c_str(), F_OK) == 0 ? "was not found inside the sandbox" : "was not found";
}

// Follows the program's #! lines and loader to the first that the kernel could not use.
std::string interpreter_fault(Fd file, const ExecPlace& place) {
  const rules::FileRules& files = place.rules.files();
  const rules::Rules resolved(
      {}, {confine::follow_links(files.grants()), files.denied(), {}, files.excepted()});
  for (int depth = 0; depth < kMostInterpreters; ++depth) {
    const auto next = interpreter_of(file.get());
    if (!next) break;
    const std::string what =
        cat("its ", next->is_loader ? "loader " : "#! interpreter ", quote(next->path), ' ');
    file = find_inside(next->path, place);
    if (!file) return what + why_missing(next->path, errno);
    if (const std::string fault = own_fault(file); !fault.empty()) return what + fault;
    const std::string real = read_link(fd_link(file.get())).value_or(next->path);
    if (!decide_path(resolved, real, Operation::Execute).allowed()) {
      return cat(what, "is not granted; add -r ", shell_quote(real));
    }
  }
  return "";
}

std::string cause_of(const plan::Program& program, int error, const ExecPlace& place) {
  if (error == ENOEXEC) return "it is no program for this machine";
  if (error != ENOENT && error != EACCES) return "";
  if (program.file) {
    if (place.rules.files().denies(*program.file)) return "--fs-deny hides it";
    return interpreter_fault(find_inside(*program.file, place), place);
  }
  for (const std::string& path : program.paths) {
    const std::string fault = own_fault(find_inside(path, place));
    if (!fault.empty()) return cat(path == program.name ? "it" : quote(path), ' ', fault);
  }
  return "";
}

// A name with a space or an equals sign is usually a whole line, whose rest may hold a token.
std::string describe_missing(const plan::Program& program, const ExecPlace& place) {
  const std::string& name = program.name;
  const size_t cut = name.find_first_of(" \t\n=");
  if (cut != std::string::npos) {
    return cat(quote(name.substr(0, cut + 1) + "..."), ": command not found; ",
               name[cut] == '=' ? "set a variable with --env"
                                : "give each argument apart, or a shell line with -e");
  }
  std::string text = cat(quote(name), ": command not found");
  for (const std::string& path : program.paths) {
    const auto real = real_path(path);
    if (real && place.rules.files().denies(*real)) {
      return cat(text, "; --fs-deny hides ", quote(path));
    }
  }
  const Fd here = find_inside(name, place);
  if (!here || !own_fault(here).empty()) return text;
  return cat(text, "; did you mean ", quote("./" + name), '?');
}

}  // namespace

int exec_failure_status(int error) {
  return error == ENOENT ? kStatusNotFound : kStatusCannotExecute;
}

std::string explain_exec_failure(const plan::Program& program, int error, const ExecPlace& place) {
  if (error == ENOENT && !program.file) return describe_missing(program, place);
  const std::string cause = cause_of(program, error, place);
  return cat("cannot execute ", quote(program.name), ": ",
             cause.empty() ? describe_errno(error) : cause);
}

}  // namespace sandlock::explain
