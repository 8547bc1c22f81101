// A command's environment, and finding its program.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::plan {

using Environment = std::vector<std::string>;  // "K=V"

// Ours, as the policy changes it. `tmpdir` and `cwd` may be empty. `unset` are names to drop.
// In an image, `of_image` takes the place of ours.
Environment sandbox_environment(const Policy& policy, const std::string& tmpdir,
                                const std::string& cwd, std::span<const std::string> unset = {},
                                const Environment& of_image = {});
// Lays "K=V" over `environment`. A bare "K" takes our own value, if we have one.
void set_variables(Environment& environment, std::span<const std::string> assignments);

struct Program {
  std::string name;                 // as given
  std::vector<std::string> paths;   // to try in order
  std::optional<std::string> file;  // the first that is an executable file, free of links
  std::string found_as;             // that one, made absolute

  // Gives an O_PATH descriptor for what the sandbox would find.
  using Finder = std::function<Fd(const std::string&)>;
  // `cwd` is empty for our own folder. With no finder, the view is ours.
  static Program find(const std::string& name, const Environment& environment,
                      const std::string& cwd, const Finder& finder = {});
};

}  // namespace sandlock::plan
