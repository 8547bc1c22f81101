// How a container image is named.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sandlock {

struct ImageReference {
  enum class Kind : std::uint8_t {
    Registry,
    OciFolder,
    OciArchive,
    DockerArchive,
    Unpacked,  // "unpacked:FOLDER", which a pull has made
    Host,      // "host"
  };

  Kind kind = Kind::Registry;
  std::string place;       // HOST[:PORT], or a path
  std::string repository;  // in a registry
  std::string tag;         // may be empty, but in a registry not together with `digest`
  std::string digest;

  // With every default spelt out.
  [[nodiscard]] std::string text() const;
};

inline constexpr std::string_view kHostImage = "host";
inline constexpr std::string_view kDefaultRegistry = "docker.io";

// Throws PolicyError.
ImageReference parse_image_reference(std::string_view text);
// "sha256:" or "sha512:", and that many small hexadecimal digits.
bool is_digest(std::string_view text);

}  // namespace sandlock
