#include "base/error.hpp"

#include <system_error>

#include "base/text.hpp"

namespace sandlock {

std::string describe_errno(int error) {
  std::string text = std::generic_category().message(error);
  if (error == EMFILE) text += " (raise `ulimit -n`)";
  if (error == EAGAIN) text += " (too many processes? see `ulimit -u`)";
  return text;
}

void fail(std::string_view action, int error) {
  throw SandboxError(cat("cannot ", action, ": ", describe_errno(error)));
}

}  // namespace sandlock
