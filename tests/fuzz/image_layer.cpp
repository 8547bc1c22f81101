// An image's reference, a registry's URL, and a layer that is unpacked beside a folder which it
// must not touch. Every three bytes also make one entry of a second, well-formed layer.
#include <archive.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/path.hpp"
#include "base/text.hpp"
#include "policy/image_reference.hpp"
#include "puller/fetch/url.hpp"
#include "puller/unpack/layer.hpp"
#include "sandlock/error.hpp"
#include "support/fuzz.hpp"
#include "workspace/tree.hpp"

namespace {

using namespace sandlock;

constexpr size_t kMostEntries = 40;
constexpr std::array kNames{"a", "b", "..", "outside", ".wh.a", ".wh..wh..opq", ".wh.file", "file"};

template <class Work>
void allow_refusal(const Work& work) {
  try {
    work();
  } catch (const Error& refusal) {
    must(*refusal.what() != '\0');
  }
}

void read_names(std::string_view text) {
  allow_refusal([&] {
    const std::string whole = parse_image_reference(text).text();
    must(parse_image_reference(whole).text() == whole);
  });
  const auto url = puller::Url{.host = "registry", .port = 443}.follow(text);
  must(!url || cat(url->authority(), url->target).find_first_of("\r\n ") == std::string::npos);
}

std::string path_from(unsigned bits) {
  std::string path = kNames.at(bits % kNames.size());
  if (bits >= 64) path += cat('/', kNames.at(bits / kNames.size() % kNames.size()));
  return path;
}

Fd make_layer(std::string_view bytes, const std::string& outside) {
  constexpr std::array<unsigned, 4> kTypes{AE_IFREG, AE_IFDIR, AE_IFLNK, AE_IFREG};
  Fd file = make_memfd("layer");
  archive* const tar = archive_write_new();
  archive_write_set_format_ustar(tar);
  archive_write_open_fd(tar, file.get());
  for (size_t at = 0; at + 3 <= std::min(bytes.size(), 3 * kMostEntries); at += 3) {
    const auto byte = [&](size_t next) { return static_cast<unsigned char>(bytes[at + next]); };
    const unsigned kind = byte(0) % kTypes.size();
    const std::string target = byte(0) >= 128 ? outside : path_from(byte(2));
    archive_entry* const entry = archive_entry_new();
    archive_entry_set_pathname(entry, path_from(byte(1)).c_str());
    archive_entry_set_mode(entry, kTypes.at(kind) | byte(2));
    if (kind == 2) archive_entry_set_symlink(entry, target.c_str());
    if (kind == 3) archive_entry_set_hardlink(entry, target.c_str());
    archive_write_header(tar, entry);
    archive_entry_free(entry);
  }
  archive_write_free(tar);
  return file;
}

void unpack(const Fd& layer, puller::Root& root) {
  constexpr std::uint64_t kRoom = 1U << 20U;
  lseek(layer.get(), 0, SEEK_SET);
  std::uint64_t size = puller::kMostBytes - kRoom;
  std::uint64_t streamed = size;
  puller::TarReader tar(layer.get(),
                        [&](auto bytes) { puller::require_room(streamed += bytes.size()); });
  apply_layer(tar, root, size);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  read_names(input);

  std::string scene = environment("TMPDIR").value_or("/tmp") + "/sandlock-fuzz-XXXXXX";
  must(mkdtemp(scene.data()) != nullptr);
  const std::string outside = scene + "/outside";
  must(make_folders(scene + "/root", 0755) && make_folders(outside, 0755));
  must(write_all(open_path(outside + "/file", O_WRONLY | O_CREAT, 0644).get(), "kept"));
  const auto look = [&](const std::string& path) {
    const workspace::Node node = workspace::make_entry(open_path(path, O_PATH)).node;
    return std::tuple(node.mode, node.links, node.mtime, node.ctime);
  };
  const std::array before{look(scene), look(outside), look(outside + "/file")};
  allow_refusal([&] {
    puller::Root root(open_path(scene + "/root", O_RDONLY | O_DIRECTORY));
    for (const size_t skipped : {size_t{0}, size / 2}) {
      allow_refusal([&] { unpack(make_layer(input.substr(skipped), outside), root); });
    }
    allow_refusal([&] { unpack(make_memfd("layer", input), root); });
    root.finish();
  });
  must(before == std::array{look(scene), look(outside), look(outside + "/file")});
  remove_tree(scene);
  return 0;
}
