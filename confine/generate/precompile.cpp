// Prints the source of the built-in seccomp filters. It runs at build time.
#include <seccomp.h>

#include <iostream>
#include <sstream>

#include "confine/filter.hpp"

namespace {

using namespace sandlock::confine;

std::vector<unsigned> usual_traits() {
  std::vector<unsigned> all{kNoInternet};
  for (const unsigned metadata : {0U, unsigned{kTrapMetadata}}) {
    for (const unsigned kernel : {0U, unsigned{kTrapSignals}, kTrapSignals | kGuardIoctlOpen,
                                  kTrapSignals | kGuardIoctlOpen | kGuardTruncate}) {
      for (const unsigned sockets : {0U, unsigned{kTrapSend}, kTrapSend | kTrapReceive,
                                     kTrapSocket | kTrapSend, kTrapSocket | kNoDatagrams}) {
        all.push_back(kBrokered | metadata | kernel | sockets);
        const unsigned plain = all.back();
        // A project has a loopback of its own.
        const unsigned project = plain | kProject | kTrapNames;
        all.push_back(plain | kLayers);
        if ((sockets & kTrapSocket) == 0 && sockets != 0) {
          all.insert(all.end(), {project, project | kLayers});
        }
        if (metadata == 0) continue;
        all.push_back(plain | kBrokerFiles);
        if (sockets != 0) all.push_back(project | kBrokerFiles | kBrokerPlaces | kTrapLookups);
      }
    }
  }
  return all;
}

void print_source() {
  // The filters are for the host that runs them, whatever the one that builds them can do.
  constexpr unsigned kApiWithNotify = 5;
  seccomp_api_set(kApiWithNotify);
  std::ostringstream index;
  size_t first = 0;
  std::cout << "#include \"confine/filter.hpp\"\n"
               "namespace sandlock::confine {\n"
               "constexpr sock_filter kCode[] = {\n";
  for (const unsigned traits : usual_traits()) {
    const Filter filter = compile_filter({traits});
    for (const sock_filter& step : filter) {
      std::cout << '{' << step.code << ',' << +step.jt << ',' << +step.jf << ',' << step.k
                << "},\n";
    }
    index << '{' << traits << ',' << first << ',' << filter.size() << "},\n";
    first += filter.size();
  }
  std::cout << "};\nconstexpr PrecompiledFilter kIndex[] = {\n"
            << index.str()
            << "};\n"
               "std::span<const PrecompiledFilter> precompiled_filters() { return kIndex; }\n"
               "std::span<const sock_filter> precompiled_code() { return kCode; }\n"
               "}\n";
}

}  // namespace

int main() {
  try {
    print_source();
    return std::cout.flush() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
