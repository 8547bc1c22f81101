#include "broker/core/exec_events.hpp"

#include <sys/syscall.h>

namespace sandlock::broker {
namespace {

// Unlike a path, it may be longer than PATH_MAX.
std::string read_argument(const Call& call, std::uint64_t address, size_t most) {
  constexpr size_t kPiece = 256;  // so that none crosses into another page
  std::string text;
  while (text.size() <= most) {
    const size_t start = text.size();
    text += call.read_bytes(address + start, kPiece - (address + start) % kPiece);
    if (const size_t end = text.find('\0', start); end != std::string::npos) return text.erase(end);
  }
  return text;
}

std::vector<std::string> read_arguments(const Call& call) {
  std::vector<std::string> arguments;
  std::uint64_t address = call.argument(call.number() == SYS_execve ? 1 : 2);
  for (size_t bytes = 0; address != 0 && bytes <= EventLog::kMostArgumentBytes;
       address += sizeof address) {
    const auto pointer = call.read<std::uint64_t>(address);
    if (pointer == 0) break;
    bytes +=
        arguments.emplace_back(read_argument(call, pointer, EventLog::kMostArgumentBytes)).size() +
        1;
  }
  return arguments;
}

}  // namespace

bool is_exec(const Call& call) {
  return call.number() == SYS_execve || call.number() == SYS_execveat;
}

void record_exec(const Call& call, const std::string& path) {
  EventLog& events = call.events();
  if (!events.is_on()) return;
  std::vector<std::string> arguments;
  try {
    if (events.takes_arguments()) arguments = read_arguments(call);
  } catch (const CallError&) {
    arguments = {"?"};
  }
  events.add_exec(call.actor(), path, arguments);
}

}  // namespace sandlock::broker
