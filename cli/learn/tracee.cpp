#include "cli/learn/tracee.hpp"

#include <sys/uio.h>

#include <climits>

#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::learn {
namespace {

constexpr size_t kSmallestPage = 4096;

iovec remote(std::uint64_t address, size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

bool Tracee::read(std::uint64_t address, std::span<char> into) const {
  const iovec here{into.data(), into.size()};
  const iovec there = remote(address, into.size());
  return process_vm_readv(thread_, &here, 1, &there, 1, 0) == static_cast<ssize_t>(into.size());
}

void Tracee::write_byte(std::uint64_t address, char byte) const {
  const iovec here{&byte, 1};
  const iovec there = remote(address, 1);
  process_vm_writev(thread_, &here, 1, &there, 1, 0);
}

std::optional<std::string> Tracee::read_path(std::uint64_t address) const {
  std::string path;
  while (path.size() < PATH_MAX) {
    const size_t known = path.size();
    path.resize(known + kSmallestPage - (address + known) % kSmallestPage);
    if (!read(address + known, std::span(path).subspan(known))) break;
    if (const size_t end = path.find('\0'); end != std::string::npos) return path.substr(0, end);
  }
  return std::nullopt;
}

std::string Tracee::link_to(int fd) const {
  return fd == AT_FDCWD ? cat("/proc/", thread_, "/cwd") : cat("/proc/", thread_, "/fd/", fd);
}

Fd Tracee::resolve(int folder, const std::string& path, bool follow) const {
  if (path.empty()) return open_path(link_to(folder), O_PATH);
  std::string full = join_path(link_to(folder), path);
  // These would name our own descriptors.
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kOwn{
      {{"/proc/self", ""},
       {"/proc/thread-self", ""},
       {"/dev/fd", "/fd"},
       {"/dev/stdin", "/fd/0"},
       {"/dev/stdout", "/fd/1"},
       {"/dev/stderr", "/fd/2"}}};
  for (const auto& [name, place] : kOwn) {
    if (is_within(full, name)) full = cat("/proc/", thread_, place, full.substr(name.size()));
  }
  return open_path(full, O_PATH | (follow ? 0 : O_NOFOLLOW));
}

}  // namespace sandlock::learn
