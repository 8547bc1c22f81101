#include "explain/interpreter.hpp"

#include <elf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstring>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sandlock::explain {
namespace {

constexpr size_t kHeadSize = 256;  // as much as the kernel reads
constexpr unsigned kMostSegments = 64;

std::string read_at(int file, std::uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(0, pread(file, bytes.data(), size, static_cast<off_t>(offset))));
  return bytes;
}

template <class Record>
std::optional<Record> record_at(int file, std::uint64_t offset) {
  Record record{};
  if (pread(file, &record, sizeof record, static_cast<off_t>(offset)) != sizeof record) return {};
  return record;
}

template <class Header, class Segment>
std::optional<Interpreter> loader_of(int file) {
  const auto header = record_at<Header>(file, 0);
  if (!header) return std::nullopt;
  for (unsigned at = 0; at < std::min<unsigned>(header->e_phnum, kMostSegments); ++at) {
    const auto segment = record_at<Segment>(file, header->e_phoff + at * sizeof(Segment));
    if (!segment || segment->p_type != PT_INTERP || segment->p_filesz > PATH_MAX) continue;
    const std::string path = read_at(file, segment->p_offset, segment->p_filesz);
    return Interpreter{path.substr(0, path.find('\0')), true};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Interpreter> interpreter_of(int handle) {
  struct stat status{};
  if (fstat(handle, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return {};
  const Fd file = open_path(fd_link(handle), O_RDONLY | O_NONBLOCK);
  if (!file) return std::nullopt;
  const std::string head = read_at(file.get(), 0, kHeadSize);
  if (head.starts_with("#!")) {
    // A carriage return is part of the name, for the kernel too.
    const size_t first = std::min(head.find_first_not_of(" \t", 2), head.size());
    const size_t end = head.find_first_of(std::string_view(" \t\n\0", 4), first);
    if (end == first || first == head.size()) return std::nullopt;
    const std::string line = head.substr(0, head.find_first_of(std::string_view("\n\0", 2)));
    return Interpreter{
        head.substr(first, end - first), false,
        std::string(trim(std::string_view(line).substr(std::min(end, line.size()))))};
  }
  if (!head.starts_with(ELFMAG) || head.size() <= EI_CLASS) return std::nullopt;
  return head[EI_CLASS] == ELFCLASS32 ? loader_of<Elf32_Ehdr, Elf32_Phdr>(file.get())
                                      : loader_of<Elf64_Ehdr, Elf64_Phdr>(file.get());
}

}  // namespace sandlock::explain
