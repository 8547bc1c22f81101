// Where an image comes from. Failures throw.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "policy/image_reference.hpp"
#include "puller/shared/common.hpp"

namespace sandlock::puller {

// A manifest, a config or a layer.
struct Part {
  std::string digest;  // empty if the source states none
  std::optional<std::uint64_t> size;
  std::string name;  // the source's own, if it does not go by the digest
  bool is_manifest = false;
};

struct Manifest {
  Part config;
  std::vector<Part> layers;
};

class Source {
 public:
  virtual ~Source() = default;

  // The one for this machine.
  virtual Manifest find_manifest() = 0;
  // Throws at the end unless the bytes had the part's digest and size.
  void read(const Part& part, std::string_view what, const Sink& sink);
  std::string read_document(const Part& part, std::string_view what);

 protected:
  virtual void read_unverified(const Part& part, const Sink& sink) = 0;
  // From a manifest, or from an index through those that it lists.
  Manifest descend(Json document);
};

// These read what they need of the user's files at once, and nothing of the image.
std::unique_ptr<Source> open_registry(const ImageReference& reference);
std::unique_ptr<Source> open_local(const ImageReference& reference);

// Whether a config, or a platform in an index, is for this machine. What it leaves unsaid fits.
bool runs_here(const Json& platform);
std::string name_platform(const Json& platform);

}  // namespace sandlock::puller
