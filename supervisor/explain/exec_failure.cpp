#include "supervisor/explain/exec_failure.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace sandlock::supervisor {

std::string explain_exec_failure(const Program& program, int error, const Layout& /*layout*/) {
  if (error == ENOENT && !program.file) return cat(quote(program.name), ": command not found");
  return cat("cannot execute ", quote(program.name), ": ", describe_errno(error));
}

}  // namespace sandlock::supervisor
