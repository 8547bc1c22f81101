// The user's global configuration, made fit for a sandbox.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace sandlock::git {

// What git must read to obey one configuration file in `folder`: the file, those that it includes,
// and the ignore files, templates and hooks that they name. No file that holds a credential is
// among them.
std::vector<std::string> readable_parts(const std::string& file, const std::string& folder);

struct Reach {
  // Whether the sandbox may read a file anyway, so that its credentials are meant to be used.
  std::function<bool(const std::string&)> has_file;
  // Whether a guard keeps all of a file from it.
  std::function<bool(const std::string&)> is_closed;
  bool has_keys = false;  // to sign with
};

// One text that sets what the global configuration does in `folder`, but for credentials.
std::string copy_global_config(const std::string& folder, const Reach& reach);

}  // namespace sandlock::git
