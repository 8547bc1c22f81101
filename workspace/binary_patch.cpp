#include "workspace/binary_patch.hpp"

#include <zlib.h>

#include <array>
#include <cstdint>

#include "base/text.hpp"
#include "git/object_id.hpp"
#include "sandlock/error.hpp"

namespace sandlock::workspace {
namespace {

std::string deflated(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size,
               reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != Z_OK) {
    throw SandboxError("there is too little memory to compress a file for the patch");
  }
  packed.resize(size);
  return packed;
}

// Each line has a letter for its length, and then five digits for every four bytes.
std::string base85_lines(std::string_view bytes) {
  constexpr std::string_view kLengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  const std::string digits = cat("0123456789", kLengths, "!#$%&()*+-;<=>?@^_`{|}~");
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += kLengths.size()) {
    const std::string_view line = bytes.substr(start, kLengths.size());
    text += kLengths[line.size() - 1];
    for (size_t at = 0; at < line.size(); at += 4) {
      std::uint32_t group = 0;
      for (size_t next = at; next < at + 4; ++next) {
        group = group << 8U | (next < line.size() ? static_cast<unsigned char>(line[next]) : 0U);
      }
      std::array<char, 5> word{};
      for (size_t place = word.size(); place-- > 0; group /= digits.size()) {
        word.at(place) = digits[group % digits.size()];
      }
      text.append(word.data(), word.size());
    }
    text += '\n';
  }
  return text;
}

std::string object_name(const std::optional<std::string>& content, size_t id_size) {
  return to_hex(content ? git::blob_id(*content, id_size) : std::string(id_size, '\0'));
}

std::string literal(const std::optional<std::string>& content) {
  const std::string_view bytes = content ? std::string_view(*content) : "";
  return cat("literal ", bytes.size(), '\n', base85_lines(deflated(bytes)), '\n');
}

}  // namespace

std::string binary_patch(const std::optional<std::string>& before,
                         const std::optional<std::string>& after, size_t id_size) {
  // The second literal is for `git apply --reverse`.
  return cat("index ", object_name(before, id_size), "..", object_name(after, id_size),
             "\nGIT binary patch\n", literal(after), literal(before));
}

}  // namespace sandlock::workspace
