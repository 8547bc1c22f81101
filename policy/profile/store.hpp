// Where profiles are kept: the user's folder, and the presets inside the program.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sandlock::profile {

struct Preset {
  std::string_view name;
  std::string_view text;
};

// Generated from presets/*.toml.
std::span<const Preset> presets();

struct Stored {
  std::string label;  // for messages
  std::string path;   // empty for a preset
  std::string text;   // UTF-8 with plain line ends, however it was saved
};

// Nothing if there is no home to hold it. Never relative to the current folder.
std::optional<std::string> user_folder();
// The user's file of that name, if there is one. Throws if `name` is no name.
std::optional<std::string> user_file(std::string_view name);
std::optional<Stored> find_preset(std::string_view name);

// These throw PolicyError. A user's profile stands before a preset of the same name.
Stored read_named(std::string_view name);
Stored read_path(const std::string& path);

}  // namespace sandlock::profile
