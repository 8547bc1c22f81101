#include "image/store.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "git/object_id.hpp"
#include "image/host.hpp"
#include "policy/image_reference.hpp"
#include "protocol/values.hpp"
#include "workspace/store.hpp"

namespace sandlock::image {
namespace {

using protocol::Json;
using workspace::lock_folder;
using Kind = ImageReference::Kind;

constexpr std::string_view kStore = "images";
constexpr std::string_view kNamePrefix = "name-";
constexpr std::string_view kWorkPrefix = "work-";
constexpr const char* kConfigFile = "image.json";
constexpr int kNameVersion = 1;

struct Name {
  std::string reference;
  std::string id;
  std::string stamp;
};

bool is_id(std::string_view text) {
  return is_digest(cat("sha256:", text));
}

ImageReference anchored(const std::string& text) {
  ImageReference reference = parse_image_reference(text);
  if (reference.kind != Kind::Registry && reference.kind != Kind::Host) {
    reference.place = workspace::future_path(absolute_path(reference.place));
  }
  return reference;
}

std::string key_of(const ImageReference& reference) {
  return to_hex(git::blob_id(reference.text(), git::kSha256Size));
}

std::string name_path(const std::string& store, const ImageReference& reference) {
  return cat(store, '/', kNamePrefix, key_of(reference));
}

// It changes when a local source does. Empty for a registry, or a source that is gone.
std::string stamp_of(const ImageReference& reference) {
  const std::string file =
      reference.place + (reference.kind == Kind::OciFolder ? "/index.json" : "");
  struct stat info{};
  if (reference.kind == Kind::Registry || stat(file.c_str(), &info) != 0) return "";
  return cat(info.st_ino, ' ', info.st_size, ' ', info.st_ctim.tv_sec, ' ', info.st_ctim.tv_nsec);
}

std::optional<Name> read_name(const std::string& path) try {
  const Json json = Json::parse(read_file(path).value_or("{}"));
  if (json.value("version", 0) != kNameVersion) return std::nullopt;
  Name name{protocol::read_bytes(json.at("reference")), json.at("id"), json.at("stamp")};
  return is_id(name.id) ? std::optional(std::move(name)) : std::nullopt;
} catch (const Json::exception&) {
  return std::nullopt;
}

std::optional<Image> open_image(const std::string& folder) {
  Fd lock = lock_folder(folder, LOCK_SH);
  // By its path, since a removal renames the folder first.
  const auto text = lock ? read_file(join_path(folder, kConfigFile)) : std::nullopt;
  if (!text) return std::nullopt;
  return Image{folder, decode_config(*text), std::move(lock)};
}

std::optional<Image> open_named(const std::string& store, const ImageReference& reference) {
  const auto name = read_name(name_path(store, reference));
  const std::string stamp = name ? stamp_of(reference) : "";
  if (!name || (!stamp.empty() && stamp != name->stamp)) return std::nullopt;
  return open_image(join_path(store, name->id));
}

void sweep_store(const std::string& store) {
  const Fd listing = open_path(store, O_RDONLY | O_DIRECTORY);
  for_each_entry(listing.get(), [&](const std::string& name, unsigned char) {
    const std::string path = join_path(store, name);
    if (!name.starts_with(kWorkPrefix)) return;
    if (const Fd lock = lock_folder(path, LOCK_EX | LOCK_NB)) remove_tree(path);
  });
}

// An empty folder, which a second pull of the same reference waits for.
class WorkFolder {
 public:
  explicit WorkFolder(std::string folder) : path(std::move(folder)) {
    for (;;) {
      if (!make_folders(path, S_IRWXU)) fail(cat("create ", quote(path)));
      lock_ = lock_folder(path, LOCK_EX);
      if (!lock_ && errno != ENOENT && workspace::exists(path) && !workspace::is_private(path))
        fail(cat("lock ", quote(path)));
      if (lock_ && mkdirat(lock_.get(), "image", S_IRWXU) == 0) return;
      if (lock_ && (errno != EEXIST || !remove_tree(path))) fail(cat("write in ", quote(path)));
      lock_.reset();
    }
  }
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder() { remove_tree(path); }

  const std::string path;

 private:
  Fd lock_;
};

void write_in(const std::string& folder, const std::string& name, const std::string& text) {
  if (!workspace::store_file(open_path(folder, O_PATH).get(), name, text)) {
    fail(cat("write in ", quote(folder)));
  }
}

// Moves what has been made in `work` to its place.
Image place_image(const WorkFolder& work, const Config& config, const std::string& folder) {
  const std::string made = work.path + "/image";
  write_in(made, kConfigFile, encode_config(config));
  remove_tree(work.path + "/blobs");
  // Or a power cut could leave a damaged image that is never looked at again.
  check(syncfs(open_path(made, O_RDONLY).get()), "write the image to its disk");
  // It fails if a pull by another name has just done the same.
  const bool is_placed = rename(made.c_str(), folder.c_str()) == 0 || errno == ENOTEMPTY;
  std::optional<Image> image = is_placed ? open_image(folder) : std::nullopt;
  if (!image) fail(cat("store the image as ", quote(folder)));
  return std::move(*image);
}

void name_image(const WorkFolder& work, const ImageReference& reference, const std::string& id,
                const std::string& stamp) {
  const Json name{{"version", kNameVersion},
                  {"reference", protocol::write_bytes(reference.text())},
                  {"id", id},
                  {"stamp", stamp}};
  write_in(work.path, "name", name.dump());
  check(rename((work.path + "/name").c_str(), name_path(parent_path(work.path), reference).c_str()),
        "name the image");
}

Image pull(const std::string& store, const ImageReference& reference,
           const PullSettings& settings) {
  const std::string helper =
      find_helper("sandlock-image", settings.program.value_or(own_program()));
  sweep_store(store);
  const WorkFolder work(cat(store, '/', kWorkPrefix, key_of(reference)));
  if (auto pulled = settings.refresh ? std::nullopt : open_named(store, reference)) {
    return std::move(*pulled);
  }
  const std::string stamp = stamp_of(reference);
  const std::string id =
      run_helper({helper, "fetch", cat(getpid()), work.path, reference.text()}, settings.progress);
  if (!is_id(id)) throw SandboxError("sandlock-image gave no id");
  const std::string folder = join_path(store, id);
  std::optional<Image> image = open_image(folder);
  if (!image) {
    Config config =
        decode_config(run_helper({helper, "unpack", cat(getpid()), work.path}, settings.progress));
    config.is_host = false;  // that is not for the unpacker to say
    image = place_image(work, config, folder);
  }
  name_image(work, reference, id, stamp);
  return std::move(*image);
}

void remove_image(const Listed& image) {
  const Fd lock = lock_folder(image.folder, LOCK_EX | LOCK_NB);
  if (!lock) throw SandboxError("a sandbox or a pull is starting to use the image; try again");
  if (const auto above = workspace::names_standing_on(image.folder + "/rootfs"); !above.empty()) {
    throw SandboxError(cat("the image is needed by ", workspace::name_some(above),
                           "; end or discard what stands on it first"));
  }
  const std::string gone = cat(parent_path(image.folder), '/', kWorkPrefix, random_letters(8));
  check(rename(image.folder.c_str(), gone.c_str()), "remove the image");
  if (!remove_tree(gone)) fail(cat("remove all of ", quote(gone)));
}

Image obtain_host(const std::string& store, const ImageReference& reference) {
  const HostSurvey survey;
  const std::string id = survey.id();
  const std::string folder = join_path(store, id);
  const auto older = read_name(name_path(store, reference));
  if (auto known = older && older->id == id ? open_image(folder) : std::nullopt) {
    return std::move(*known);
  }
  sweep_store(store);
  const WorkFolder work(cat(store, '/', kWorkPrefix, key_of(reference)));
  std::optional<Image> image = open_image(folder);
  if (!image) image = place_image(work, survey.build(work.path + "/image/rootfs"), folder);
  name_image(work, reference, id, "");
  try {
    if (older && older->id != id) remove_image({.folder = join_path(store, older->id)});
  } catch (const SandboxError&) {  // NOLINT(bugprone-empty-catch): it is in use, and `prune`'s now
  }
  return std::move(*image);
}

}  // namespace

Image obtain(const std::string& reference, const PullSettings& settings) {
  const ImageReference parsed = anchored(reference);
  if (parsed.kind == Kind::Unpacked) {
    if (auto image = open_image(parsed.place)) return std::move(*image);
    throw SandboxError(cat("the image in ", quote(parsed.place), " is gone; pull it again"));
  }
  const std::string store = settings.store ? workspace::future_path(absolute_path(*settings.store))
                                           : workspace::make_store("", kStore);
  if (parsed.kind == Kind::Host) return obtain_host(store, parsed);
  if (auto known = settings.refresh ? std::nullopt : open_named(store, parsed)) {
    return std::move(*known);
  }
  try {
    return pull(store, parsed, settings);
  } catch (const SandboxError& error) {
    throw SandboxError(cat("cannot pull ", quote(parsed.text()), ": ", error.what()));
  }
}

std::optional<Image> for_sandbox(const std::optional<std::string>& reference,
                                 const std::string& rootfs, const Progress& progress) {
  if (reference) return obtain(*reference, {.progress = progress});
  if (rootfs.empty()) return std::nullopt;
  return obtain(Image{parent_path(rootfs)}.reference());
}

std::vector<Listed> list() {
  const std::vector<std::string> paths = workspace::stored_paths(kStore);
  std::vector<Listed> images;
  for (const std::string& path : paths) {
    const std::string file = join_path(path, kConfigFile);
    struct stat info{};
    if (!is_id(last_name(path)) || stat(file.c_str(), &info) != 0) continue;
    Listed& image =
        images.emplace_back(Listed{.id = last_name(path),
                                   .folder = path,
                                   .needed_by = workspace::names_standing_on(path + "/rootfs"),
                                   .pulled_at = info.st_mtim.tv_sec});
    try {
      image.size = decode_config(read_file(file).value_or("")).size;
    } catch (const SandboxError&) {  // NOLINT(bugprone-empty-catch): it can still be removed
    }
  }
  for (const std::string& path : paths) {
    const auto name = last_name(path).starts_with(kNamePrefix) ? read_name(path) : std::nullopt;
    if (!name) continue;
    const auto image =
        std::ranges::find(images, join_path(parent_path(path), name->id), &Listed::folder);
    if (image != images.end()) image->references.push_back(name->reference);
  }
  for (Listed& image : images) std::ranges::sort(image.references);
  std::ranges::sort(images, {}, &Listed::references);
  return images;
}

void remove(const std::string& name) {
  constexpr size_t kShortestId = 6;
  const std::string reference = anchored(name).text();
  const std::vector<Listed> images = list();
  auto image = std::ranges::find_if(
      images, [&](const Listed& one) { return std::ranges::count(one.references, reference) > 0; });
  std::vector<std::string> forgotten{reference};
  if (image == images.end()) {
    const auto has_id = [&](const Listed& one) { return one.id.starts_with(name); };
    if (name.size() < kShortestId || std::ranges::count_if(images, has_id) != 1) {
      throw PolicyError(cat("no one image is named ", quote(name), " (see `sandlock image list`)"));
    }
    image = std::ranges::find_if(images, has_id);
    forgotten = image->references;
  }
  if (forgotten.size() == image->references.size()) remove_image(*image);
  for (const std::string& one : forgotten) {
    unlink(name_path(parent_path(image->folder), parse_image_reference(one)).c_str());
  }
}

void sweep() {
  for (const std::string& store : workspace::store_paths(kStore)) {
    if (workspace::is_private(store)) sweep_store(store);
  }
}

}  // namespace sandlock::image
