#include "cli/commands.hpp"
#include "sandlock/error.hpp"

namespace sandlock::cli {

int serve_command(const Arguments& /*arguments*/) {
  throw PolicyError("serve is not available in this build");
}

}  // namespace sandlock::cli
