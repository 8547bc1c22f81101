#include "plan/installation.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/profile/marked_paths.hpp"

namespace sandlock::plan {
namespace {

using Paths = std::vector<std::string>;

void add_unless_link(Paths& paths, const std::string& path) {
  if (real_path(path) == path) paths.push_back(path);
}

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
void add_python(Paths& paths, const std::string& path) {
  const auto real = real_path(path);
  if (!real) return;
  const std::string name = real->substr(real->rfind('/') + 1);
  const std::string prefix = parent_path(parent_path(*real));
  if (!name.starts_with("python") && !name.starts_with("pypy")) return;
  if (!parent_path(*real).ends_with("/bin") || access(real->c_str(), X_OK) != 0) return;
  paths.push_back(path);
  if (!profile::covers_home(prefix)) add_unless_link(paths, prefix + "/lib");
}

// False if the program does not lie in a venv.
bool add_venv(Paths& paths, const std::string& program) {
  const std::string bin = real_path(parent_path(program)).value_or("/");
  const std::string venv = parent_path(bin);
  if (!bin.ends_with("/bin") || profile::covers_home(venv) ||
      access((venv + "/pyvenv.cfg").c_str(), F_OK) != 0) {
    return false;
  }
  for (const char* name : {"pyvenv.cfg", "bin", "lib", "lib64"}) {
    add_unless_link(paths, join_path(venv, name));
  }
  if (read_link(venv + "/lib64") == "lib") paths.push_back(venv + "/lib64");
  add_python(paths, bin + "/python");
  return true;
}

void add_node_package(Paths& paths, const std::string& file, const Environment& environment) {
  constexpr std::string_view kPackages = "/node_modules/";
  const size_t first = file.find(kPackages);
  if (first == std::string::npos) return;
  // The outermost, since its dependencies may lie beside it.
  paths.push_back(file.substr(0, first + kPackages.size() - 1));
  const Paths line = interpreter_line(file);
  if (line.size() < 2 || !line.front().ends_with("/env") || line.back() != "node") return;
  if (const Program node = Program::find("node", environment, ""); node.file) {
    paths.push_back(node.found_as);
  }
}

}  // namespace

std::vector<std::string> installation_of(const std::string& path, const Environment& environment,
                                         bool follow) {
  Paths paths;
  const auto file = real_path(path);
  // A venv's python is a link out of it, and the programs that pipx installs are links into one.
  if (file && !add_venv(paths, path) && follow && !add_venv(paths, *file)) {
    add_node_package(paths, *file, environment);
  }
  return paths;
}

}  // namespace sandlock::plan
