#include "image/image.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "protocol/frame.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"

namespace sandlock::image {
namespace {

constexpr int kConfigVersion = 1;

}  // namespace

std::vector<std::string> Config::default_command() const {
  std::vector<std::string> argv = entrypoint;
  argv.insert(argv.end(), cmd.begin(), cmd.end());
  if (argv.empty()) argv.emplace_back("/bin/sh");
  return argv;
}

std::string encode_config(const Config& config) {
  protocol::Json json{{"version", kConfigVersion},
                      {"env", config.env},
                      {"entrypoint", config.entrypoint},
                      {"cmd", config.cmd},
                      {"working_dir", config.working_dir},
                      {"homes", config.homes},
                      {"size", config.size}};
  if (config.is_host) json["is_host"] = true;
  if (config.user) json["user"] = *config.user;
  return json.dump(-1, ' ', false, protocol::Json::error_handler_t::replace);
}

Config decode_config(std::string_view text) try {
  const protocol::Json json = protocol::parse_json(text);
  if (json.at("version") != kConfigVersion) {
    throw SandboxError("the image was unpacked by a newer sandlock; remove it, and pull it again");
  }
  Config config{.env = protocol::read_byte_list(json.at("env")),
                .entrypoint = protocol::read_byte_list(json.at("entrypoint")),
                .cmd = protocol::read_byte_list(json.at("cmd")),
                .working_dir = json.at("working_dir"),
                .size = json.at("size"),
                .is_host = json.value("is_host", false)};
  json.at("homes").get_to(config.homes);
  if (json.contains("user")) json["user"].get_to(config.user.emplace());
  // A bare name would pass one of the caller's variables through.
  std::erase_if(config.env, [](const std::string& assignment) {
    return assignment.find('=') == std::string::npos || assignment.starts_with('=') ||
           assignment.find('\0') != std::string::npos;
  });
  std::erase_if(config.homes,
                [](const auto& home) { return home.second.find('\0') != std::string::npos; });
  if (!config.working_dir.starts_with('/')) config.working_dir.insert(0, "/");
  return config;
} catch (const protocol::Json::exception&) {
  throw SandboxError("the image's record is damaged; remove the image, and pull it again");
}

}  // namespace sandlock::image
