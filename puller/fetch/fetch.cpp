#include "puller/fetch/fetch.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "image/image.hpp"
#include "puller/fetch/source.hpp"
#include "puller/shared/confinement.hpp"

namespace sandlock::puller {
namespace {

Fd create_blob(const std::string& path) {
  Fd file = open_path(path, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);
  check(file.get(), "store a part of the image");
  return file;
}

void check_config(const Json& config, size_t layers) {
  if (!member(config, "rootfs").is_object()) throw SandboxError("it is no container image");
  if (!runs_here(config)) {
    throw SandboxError(cat("it is for ", name_platform(config), ", which this machine is not"));
  }
  if (layers > kMostLayers) {
    throw SandboxError(cat("it has over ", kMostLayers, " layers, which is the limit"));
  }
  if (member(config["rootfs"], "diff_ids").size() != layers) {
    throw SandboxError("its manifest and its config differ in their number of layers");
  }
}

void fetch_layers(Source& source, const std::vector<Part>& layers, const std::string& blobs) {
  std::uint64_t stated = 0;
  for (const Part& layer : layers) {
    require_room(layer.size.value_or(0));
    require_room(stated += layer.size.value_or(0));
  }
  std::uint64_t fetched = 0;
  Ticker ticker(stated);
  for (size_t index = 0; index < layers.size(); ++index) {
    const std::string name = cat("layer ", index + 1, " of ", layers.size());
    say(image::kStepLine, "fetching " + name);
    const Fd file = create_blob(cat(blobs, '/', index));
    source.read(layers[index], name, [&](std::string_view bytes) {
      require_room(fetched += bytes.size());
      if (!write_all(file.get(), bytes)) fail("store " + name);
      ticker.reach(fetched);
    });
  }
}

}  // namespace

std::string fetch(const ImageReference& reference, const std::string& folder) {
  say(image::kStepLine, "pulling " + reference.text());
  const std::string blobs = folder + "/blobs";
  check(mkdir(blobs.c_str(), S_IRWXU), "create a folder for the image");
  const bool is_remote = reference.kind == ImageReference::Kind::Registry;
  const std::unique_ptr<Source> source =
      is_remote ? open_registry(reference) : open_local(reference);
  confine_fetcher(blobs, is_remote ? "" : reference.place);

  const Manifest manifest = source->find_manifest();
  const std::string config = source->read_document(manifest.config, "the config");
  check_config(parse_document(config, "the config"), manifest.layers.size());
  Digester digester;
  digester.add(config);
  const std::string digest = digester.finish();
  std::string id = digest.substr(digest.find(':') + 1);
  if (!write_all(create_blob(blobs + "/config").get(), config)) fail("store the config");
  if (faccessat(AT_FDCWD, join_path(parent_path(folder), id).c_str(), F_OK, 0) != 0) {
    fetch_layers(*source, manifest.layers, blobs);
  }
  return id;
}

}  // namespace sandlock::puller
