// A file that the workload executes: an ELF program, or a script.
#include <sys/mman.h>

#include <climits>

#include "base/fd.hpp"
#include "explain/interpreter.hpp"
#include "support/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace sandlock;
  const std::string_view content = as_text(data, size);
  const Fd file(memfd_create("program", MFD_CLOEXEC));
  must(write_all(file.get(), content));
  const auto interpreter = explain::interpreter_of(file.get());
  if (!interpreter) return 0;
  const std::string& path = interpreter->path;
  must(path.size() <= PATH_MAX && path.find('\0') == std::string::npos);
  must(content.find(path) != std::string_view::npos);
  must(interpreter->is_loader != content.starts_with("#!"));
  return 0;
}
