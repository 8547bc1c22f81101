// Images in an OCI layout, in a tar archive of one, or as `docker save` writes them.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "puller/fetch/source.hpp"
#include "puller/shared/tar_reader.hpp"

namespace sandlock::puller {
namespace {

using Kind = ImageReference::Kind;

std::string normal(const std::string& path) {
  return std::filesystem::path("/" + path).lexically_normal().relative_path();
}

Fd open_regular(const std::string& path) {
  Fd file = open_path(path, O_RDONLY | O_NONBLOCK);
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0) fail(cat("read ", quote(path)));
  if (!S_ISREG(info.st_mode)) throw SandboxError(quote(path) + " is not a file");
  return file;
}

class LocalSource final : public Source {
 public:
  explicit LocalSource(ImageReference reference) : reference_(std::move(reference)) {}

  Manifest find_manifest() override {
    return reference_.kind == Kind::DockerArchive ? find_saved() : find_in_layout();
  }

 private:
  // `tags_of` gives the names that one of `images` goes by.
  template <class TagsOf>
  Json with_our_tag(const Json& images, const TagsOf& tags_of) const {
    Json chosen = Json::array();
    std::vector<std::string> known;
    for (const Json& one : images) {
      const std::vector<std::string> tags = tags_of(one);
      const auto is_ours = [&](const std::string& tag) {
        return tag == reference_.tag || tag.ends_with(':' + reference_.tag) ||
               tag.ends_with('/' + reference_.tag);
      };
      if (reference_.tag.empty() || std::ranges::any_of(tags, is_ours)) chosen.push_back(one);
      if (!tags.empty() && known.size() < 16 && std::ranges::count(known, tags.front()) == 0) {
        known.push_back(tags.front());
      }
    }
    if (chosen.empty() || (reference_.tag.empty() && known.size() > 1)) {
      throw SandboxError(cat("add one of its tags after a colon: ",
                             known.empty() ? "it has none" : join(known, ", ")));
    }
    return chosen;
  }

  Manifest find_in_layout() {
    const Json index =
        parse_document(read_document({.name = "index.json"}, "the index"), "the index");
    const auto tags_of = [](const Json& descriptor) {
      const Json tag =
          member(member(descriptor, "annotations"), "org.opencontainers.image.ref.name");
      return tag.is_null() ? std::vector<std::string>() : std::vector{tag.get<std::string>()};
    };
    return descend({{"manifests", with_our_tag(index.at("manifests"), tags_of)}});
  }

  // It states no digests but those in the config, which the unpacker checks.
  Manifest find_saved() {
    const std::string text = read_document({.name = "manifest.json"}, "the manifest");
    const auto tags_of = [](const Json& saved) {
      const Json tags = member(saved, "RepoTags");
      return tags.is_null() ? std::vector<std::string>() : tags.get<std::vector<std::string>>();
    };
    const Json saved = with_our_tag(parse_document(text, "the manifest"), tags_of).front();
    Manifest manifest{{.name = saved.at("Config")}};
    // The config is named by its own.
    std::string digest = "sha256:" + last_name(manifest.config.name);
    if (digest.ends_with(".json")) digest.resize(digest.rfind('.'));
    if (is_digest(digest)) manifest.config.digest = digest;
    for (const Json& layer : member(saved, "Layers")) manifest.layers.push_back({.name = layer});
    return manifest;
  }

  void read_from_folder(const std::string& name, const Sink& sink) const {
    const Fd file = open_regular(join_path(reference_.place, name));
    for (std::array<char, 65536> block;;) {
      const ssize_t size = check(::read(file.get(), block.data(), block.size()), "read " + name);
      if (size == 0) return;
      sink({block.data(), static_cast<size_t>(size)});
    }
  }

  // Returns where it leads if it is a link, as a layer is that `docker save` has met before.
  std::optional<std::string> read_from_archive(const std::string& name, const Sink& sink) const {
    const Fd file = open_regular(reference_.place);
    TarReader tar(file.get());
    size_t entries = 0;
    for (archive_entry* entry = nullptr;
         ++entries < kMostEntries && (entry = tar.next()) != nullptr;) {
      if (normal(archive_entry_pathname(entry)) != name) continue;
      if (const char* target = archive_entry_hardlink(entry)) return normal(target);
      if (const char* target = archive_entry_symlink(entry))
        return normal(join_path(parent_path(name), target));
      while (const auto block = tar.read()) sink(block->bytes);
      return std::nullopt;
    }
    throw SandboxError(cat("the archive has no ", quote(name)));
  }

  void read_unverified(const Part& part, const Sink& sink) override {
    constexpr int kMostLinks = 8;
    std::string by_digest = "blobs/" + part.digest;
    std::ranges::replace(by_digest, ':', '/');
    std::optional<std::string> name = normal(part.name.empty() ? by_digest : part.name);
    if (reference_.kind == Kind::OciFolder) return read_from_folder(*name, sink);
    for (int links = 0; name; ++links) {
      if (links > kMostLinks) fail(cat("read ", quote(*name)), ELOOP);
      name = read_from_archive(*name, sink);
    }
  }

  ImageReference reference_;
};

}  // namespace

std::unique_ptr<Source> open_local(const ImageReference& reference) {
  if (access(reference.place.c_str(), R_OK) != 0) fail(cat("read ", quote(reference.place)));
  return std::make_unique<LocalSource>(reference);
}

}  // namespace sandlock::puller
