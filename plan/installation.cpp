#include "plan/installation.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/profile/marked_paths.hpp"
#include "view/path_map.hpp"

namespace sandlock::plan {
namespace {

using Paths = std::vector<std::string>;

// The words of a #! line.
Paths interpreter_line(const std::string& file) {
  std::string start(256, '\0');
  const Fd opened = open_path(file, O_RDONLY | O_NONBLOCK);
  start.resize(std::max<ssize_t>(read(opened.get(), start.data(), start.size()), 0));
  if (!start.starts_with("#!")) return {};
  const auto line = words(std::string_view(start).substr(2, start.find('\n') - 2));
  return {line.begin(), line.end()};
}

// The interpreter, and the library beside it.
void add_python(Installation& found, const std::string& path) {
  const auto real = real_path(path);
  if (!real) return;
  const std::string name = real->substr(real->rfind('/') + 1);
  const std::string prefix = parent_path(parent_path(*real));
  if (!name.starts_with("python") && !name.starts_with("pypy")) return;
  if (!parent_path(*real).ends_with("/bin") || access(real->c_str(), X_OK) != 0) return;
  found.ways.push_back(path);
  found.parts.push_back(*real);
  if (!profile::covers_home(prefix)) found.parts.push_back(prefix + "/lib");
}

// False if it is not the bin folder of a venv.
bool add_venv(Installation& found, const std::string& bin) {
  const std::string venv = parent_path(bin);
  if (!bin.ends_with("/bin") || access((venv + "/pyvenv.cfg").c_str(), F_OK) != 0 ||
      profile::covers_home(venv)) {
    return false;
  }
  for (const char* name : {"pyvenv.cfg", "bin", "lib", "lib64"}) {
    found.parts.push_back(join_path(venv, name));
  }
  found.ways.push_back(venv + "/lib64");
  add_python(found, bin + "/python");
  return true;
}

void add_node_package(Installation& found, const std::string& file,
                      const Environment& environment) {
  constexpr std::string_view kPackages = "/node_modules/";
  const size_t first = file.find(kPackages);
  if (first == std::string::npos) return;
  // The outermost, since its dependencies may lie beside it.
  found.parts.push_back(file.substr(0, first + kPackages.size() - 1));
  const Paths line = interpreter_line(file);
  if (line.size() < 2 || !line.front().ends_with("/env") || line.back() != "node") return;
  if (const Program node = Program::find("node", environment, ""); node.file) {
    found.ways.push_back(node.found_as);
    found.parts.push_back(*node.file);
  }
}

}  // namespace

Installation installation_of(const std::string& program, const Environment& environment,
                             const std::function<bool(const std::string&)>& is_writable) {
  const auto follow = [&](const std::string& path) -> std::optional<std::string> {
    const view::Place place = view::PathMap().resolve(path);
    const auto is_suspect = [&](const std::string& link) { return is_writable(parent_path(link)); };
    if (!place.exists() || std::ranges::any_of(place.links, is_suspect)) return std::nullopt;
    return place.path;
  };
  Installation found;
  // A venv's python is a link out of it, and the programs that pipx installs are links into one.
  if (const auto bin = follow(parent_path(program)); bin && add_venv(found, *bin)) return found;
  if (const auto file = follow(program); file && !add_venv(found, parent_path(*file))) {
    add_node_package(found, *file, environment);
  }
  return found;
}

}  // namespace sandlock::plan
