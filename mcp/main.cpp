#include "base/startup.hpp"
#include "base/text.hpp"
#include "mcp/emulator.hpp"
#include "mcp/serving.hpp"

int main(int argc, char** argv) {
  using namespace sandlock;
  return run_main([&]() -> int {
    if (argc == 4 && argv[1] == std::string_view(mcp::kScreenFlag)) {
      mcp::emulate(to_number<int>(argv[2]).value_or(1), to_number<int>(argv[3]).value_or(1));
    }
    mcp::serve(argc == 2 ? argv[1] : "");
  });
}
