// sandlock-image: the one program that parses registries' answers, manifests and layers.
//
//   fetch PARENT FOLDER REF   puts the config and the layers into FOLDER/blobs, and gives the id
//   unpack PARENT FOLDER      makes FOLDER/image/rootfs of those, and gives how to run it
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "image/image.hpp"
#include "puller/fetch/fetch.hpp"
#include "puller/shared/common.hpp"
#include "puller/unpack/unpack.hpp"
#include "sandlock/error.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::puller {
namespace {

std::string do_job(const std::vector<std::string>& argv) {
  const bool fetches = argv.size() == 5 && argv[1] == "fetch";
  if (!fetches && (argv.size() != 4 || argv[1] != "unpack")) {
    throw SandboxError("sandlock-image is started by `sandlock image pull`");
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (to_number<pid_t>(argv[2]) != getppid()) throw SandboxError("its caller has gone");
  close_others(STDERR_FILENO + 1);
  signal(SIGPIPE, SIG_IGN);  // NOLINT(cert-err33-c)
  umask(0);
  return fetches ? fetch(parse_image_reference(argv[4]), argv[3]) : unpack(argv[3]);
}

}  // namespace
}  // namespace sandlock::puller

int main(int argc, char** argv) {
  using namespace sandlock;
  try {
    puller::say(image::kResultLine, puller::do_job({argv, argv + argc}));
    _exit(0);
  } catch (const puller::Json::exception&) {
    puller::say(image::kErrorLine, "a manifest or the config lacks a field, or has a wrong one");
  } catch (const std::exception& error) {
    puller::say(image::kErrorLine, error.what());
  }
  _exit(kStatusFailure);
}
