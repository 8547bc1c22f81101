// A container image that has been unpacked.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace sandlock::image {

// How the image expects to be run.
struct Config {
  std::vector<std::string> env;
  std::vector<std::string> entrypoint;
  std::vector<std::string> cmd;
  std::string working_dir = "/";
  std::optional<std::pair<std::uint32_t, std::uint32_t>> user;  // unset if it names an unknown one
  std::map<std::uint32_t, std::string> homes;                   // by user id
  std::uint64_t size = 0;                                       // of its files, in bytes
  bool is_host = false;  // it needs this machine's programs; see host.hpp

  [[nodiscard]] std::vector<std::string> default_command() const;
};

std::string encode_config(const Config& config);
// Throws SandboxError.
Config decode_config(std::string_view text);

struct Image {
  std::string folder;  // named by the image's id
  Config config;
  Fd lock;  // keeps it from being removed

  [[nodiscard]] std::string rootfs() const { return folder + "/rootfs"; }
  // One that means this very image, whatever its tags come to mean.
  [[nodiscard]] std::string reference() const { return "unpacked:" + folder; }
};

// What sandlock-image prints, a line at a time: one of these, and then text.
inline constexpr char kStepLine = 'S';
inline constexpr char kTickLine = 'T';  // how far the step has come
inline constexpr char kErrorLine = 'E';
inline constexpr char kResultLine = 'R';

}  // namespace sandlock::image
