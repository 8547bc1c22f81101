#include "puller/unpack/layer.hpp"

#include <unistd.h>

#include <array>
#include <set>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"

namespace sandlock::puller {
namespace {

using Spot = Root::Spot;

constexpr std::string_view kWhiteout = ".wh.";
constexpr std::string_view kOpaque = ".wh..wh..opq";
constexpr mode_t kKeptBits = ACCESSPERMS | S_ISVTX;

class LayerWriter {
 public:
  LayerWriter(TarReader& tar, Root& root, std::uint64_t& size)
      : tar_(tar), root_(root), size_(size) {}

  void add(archive_entry* entry) {
    root_.count_entry();
    const std::string path = archive_entry_pathname(entry);
    if (last_name(path).starts_with(kWhiteout)) return white_out(path);
    const mode_t type = archive_entry_filetype(entry);
    const char* const original = archive_entry_hardlink(entry);
    const Spot spot = root_.reach(path);
    const mode_t old_type = spot.type();
    if (spot.path.empty() && !S_ISDIR(type)) throw SandboxError("the image's top is no folder");
    if (original != nullptr) return link(original, spot.path);
    if (old_type != 0 && !(S_ISDIR(old_type) && S_ISDIR(type))) root_.remove(spot);
    note_own(spot.path);
    if (!make(entry, spot)) fail(cat("write ", quote(spot.path)));
  }

 private:
  void note_own(std::string path) {
    while (own_.insert(path).second && !path.empty()) path.resize(path.rfind('/'));
  }

  // A whiteout is for the layers below, whatever its place in this one.
  void remove_older(const std::string& path, bool keeps_itself) {
    const std::optional<Spot> spot = root_.find(path);
    if (!spot || spot->type() == 0) return;
    if (!keeps_itself && !own_.contains(spot->path)) return root_.remove(*spot);
    if (!cleared_.insert(spot->path).second) return;
    std::vector<std::string> names;
    const Fd folder =
        open_at(spot->folder, spot->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_NONBLOCK);
    if (folder)
      for_each_entry(folder.get(), [&](const char* name, auto) { names.emplace_back(name); });
    for (const std::string& name : names) remove_older(cat(spot->path, '/', name), false);
  }

  void white_out(const std::string& path) {
    const std::optional<Spot> mark = root_.find(path);
    if (!mark) return;
    const std::string folder = mark->path.substr(0, mark->path.rfind('/'));
    const std::string name = mark->name.substr(kWhiteout.size());
    if (mark->name == kOpaque) return remove_older(folder, /*keeps_itself=*/true);
    if (name.empty() || name == "." || name == "..") {
      throw SandboxError(cat("the whiteout ", quote(path), " names no entry"));
    }
    remove_older(cat(folder, '/', name), /*keeps_itself=*/false);
  }

  void link(const std::string& original, const std::string& path) {
    const std::optional<Spot> source = root_.find(original);
    if (source && (source->path == path || devices_.contains(source->path))) return note_own(path);
    if (!source || source->type() == 0) {
      throw SandboxError(
          cat(quote(path), " is a hard link to ", quote(original), ", which is not in the image"));
    }
    const Fd source_folder = duplicate(source->folder);
    const Spot spot = root_.reach(path);
    if (spot.type() != 0) root_.remove(spot);
    devices_.erase(spot.path);
    note_own(path);
    if (linkat(source_folder.get(), source->name.c_str(), spot.folder, spot.name.c_str(), 0) != 0) {
      fail(cat("link ", quote(path)));
    }
  }

  bool write_file(archive_entry* entry, const Spot& spot, mode_t mode) {
    const std::int64_t size = std::max<std::int64_t>(archive_entry_size(entry), 0);
    require_room(size);
    require_room(size_ += size);
    const Fd file = open_at(spot.folder, spot.name, O_WRONLY | O_CREAT | O_EXCL, mode);
    if (!file) return false;
    std::int64_t end = 0;
    while (const auto block = tar_.read()) {
      if (block->offset < end || block->offset > size - std::ssize(block->bytes)) {
        throw SandboxError(cat(quote(spot.path), " is not as large as its header says"));
      }
      if (block->offset != end && lseek(file.get(), block->offset, SEEK_SET) < 0) return false;
      if (!write_all(file.get(), block->bytes)) return false;
      end = block->offset + std::ssize(block->bytes);
    }
    return end == size || ftruncate(file.get(), size) == 0;
  }

  bool make(archive_entry* entry, const Spot& spot) {
    const mode_t mode = archive_entry_perm(entry) & kKeptBits;
    const timespec time{archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    const char* const name = spot.name.c_str();
    const char* const target = archive_entry_symlink(entry);
    bool made = false;
    devices_.erase(spot.path);
    switch (archive_entry_filetype(entry)) {
      case AE_IFDIR:
        root_.set_folder(spot.path, mode, time);
        return mkdirat(spot.folder, name, S_IRWXU) == 0 || errno == EEXIST;
      case AE_IFREG:
        made = write_file(entry, spot, mode);
        break;
      case AE_IFLNK:
        made = symlinkat(target != nullptr ? target : "", spot.folder, name) == 0;
        break;
      case AE_IFIFO:
        made = mknodat(spot.folder, name, S_IFIFO | mode, 0) == 0;
        break;
      default:
        devices_.insert(spot.path);
        return true;
    }
    const std::array times{time, time};
    return made && utimensat(spot.folder, name, times.data(), AT_SYMLINK_NOFOLLOW) == 0;
  }

  TarReader& tar_;
  Root& root_;
  std::uint64_t& size_;
  std::set<std::string> own_;      // what this layer has made, and the folders above it
  std::set<std::string> cleared_;  // of all that is older
  std::set<std::string> devices_;
};

}  // namespace

void apply_layer(TarReader& tar, Root& root, std::uint64_t& size) {
  LayerWriter writer(tar, root, size);
  while (archive_entry* entry = tar.next()) writer.add(entry);
}

}  // namespace sandlock::puller
