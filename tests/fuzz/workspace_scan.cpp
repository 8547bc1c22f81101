// A folder and a layer, built from the input, then scanned, compared and committed. Every three
// bytes make one entry: its side and kind, its path, and its mode or content.
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "base/path.hpp"
#include "base/text.hpp"
#include "sandlock/error.hpp"
#include "support/fuzz.hpp"
#include "workspace/commit.hpp"
#include "workspace/patch.hpp"

namespace {

using namespace sandlock;
using namespace sandlock::workspace;

constexpr size_t kMostEntries = 40;
constexpr std::array kNames{"a", "b", "guarded", "odd\n\"\xff"};
constexpr const char* kSecret = "the secret";

// `outside` is what the links point to. Nothing may read it or change it.
struct Scene {
  Scene() {
    std::string pattern = environment("TMPDIR").value_or("/tmp") + "/sandlock-fuzz-XXXXXX";
    must(mkdtemp(pattern.data()) != nullptr);
    root = real_path(pattern).value_or(pattern);
    for (const char* name : {"/folder", "/upper", "/work", "/outside"}) {
      must(mkdir((root + name).c_str(), 0755) == 0);
    }
    must(write_all(open_path(root + "/outside/a", O_WRONLY | O_CREAT, 0644).get(), kSecret));
  }
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;
  ~Scene() { remove_tree(root); }

  std::string root;
};

void add_entry(const Scene& scene, unsigned kind, unsigned where, unsigned detail) {
  std::string parent = ".";
  for (unsigned level = 1; level <= (where >> 6U) % 3; ++level) {
    parent = child_path(parent, kNames.at((where >> 2 * level) % kNames.size()));
  }
  Tree tree(scene.root + (kind % 2 == 0 ? "/upper" : "/folder"), S_IRWXU);
  const auto folder = tree.folder(parent);
  if (!folder) return;
  const char* name = kNames.at(where % kNames.size());
  const std::string target = scene.root + (detail % 2 == 0 ? "/outside" : "/outside/a");
  const mode_t mode = detail << 1U;
  // An entry that cannot be made is left out.
  [[maybe_unused]] int made = 0;
  switch (kind / 2 % 7) {
    case 0:
      made = mkdirat(*folder, name, mode);
      break;
    case 1:
      write_all(open_at(*folder, name, O_WRONLY | O_CREAT | O_EXCL, mode).get(), cat(detail % 4));
      break;
    case 2:
      made = symlinkat(target.c_str(), *folder, name);
      break;
    case 3:
      made = mknodat(*folder, name, S_IFCHR, 0);  // a whiteout
      break;
    case 4:
      made = mkfifoat(*folder, name, mode);
      break;
    case 5:
      made = linkat(*folder, kNames.at(detail % kNames.size()), *folder, name, 0);
      break;
    default:
      made = lsetxattr(cat(fd_link(*folder), '/', name).c_str(),
                       detail % 2 == 0 ? "user.overlay.opaque" : "user.overlay.origin", "y", 1, 0);
  }
}

Time changed_at(const std::string& path) {
  return make_entry(open_path(path, O_PATH)).node.ctime;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  const Scene scene;
  for (size_t at = 0; at + 3 <= std::min(size, 3 * kMostEntries); at += 3) {
    add_entry(scene, data[at], data[at + 1], data[at + 2]);
  }
  const std::string folder = scene.root + "/folder";
  const std::string outside = scene.root + "/outside";
  const auto times_outside = [&] {
    return std::pair(changed_at(outside), changed_at(outside + "/a"));
  };
  const auto before = times_outside();
  const Record record{
      .folder = folder,
      .folder_inode = make_entry(open_root(folder)).node.inode,
      .layer = {.path = scene.root, .started = {now().first + 60, 0}, .has_project = true},
      .guards = {{{folder + "/guarded", folder + "/a/guarded"}, {folder}}}};
  try {
    const Plan plan = scan_layer(record);
    for (const Step& step : plan.steps) {
      must(!step.path.starts_with('/') && step.path.find("..") == std::string::npos);
      must(!step.path.starts_with("guarded") && !step.path.starts_with("a/guarded"));
    }
    make_patches(record, Side::Project, plan, /*with_data=*/true, [](const FilePatch& patch) {
      must(patch.text.find(kSecret) == std::string::npos);
    });
    apply_plan(record, plan, {.takes_files = true}, [] {});
  } catch (const Error& refusal) {
    must(*refusal.what() != '\0');
  }
  must(times_outside() == before && read_file(outside + "/a") == kSecret);
  return 0;
}
