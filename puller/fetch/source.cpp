#include "puller/fetch/source.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "sandlock/error.hpp"

namespace sandlock::puller {
namespace {

#if defined(__x86_64__)
constexpr std::string_view kArchitecture = "amd64";
constexpr std::string_view kBaseVariant = "v1";
#elif defined(__aarch64__)
constexpr std::string_view kArchitecture = "arm64";
constexpr std::string_view kBaseVariant = "v8";
#endif

Part read_descriptor(const Json& descriptor, bool is_manifest) {
  Part part{.digest = descriptor.at("digest"),
            .size = descriptor.at("size").get<std::uint64_t>(),
            .is_manifest = is_manifest};
  // It becomes part of a path.
  if (!is_digest(part.digest)) throw SandboxError("a manifest has a digest that is none");
  return part;
}

Part choose_from_index(const Json& manifests) {
  std::vector<Json> fitting;
  std::vector<std::string> offered;
  for (const Json& descriptor : manifests) {
    const Json platform = member(descriptor, "platform");
    if (runs_here(platform)) fitting.push_back(descriptor);
    if (offered.size() < 16) offered.push_back(name_platform(platform));
  }
  if (fitting.empty()) {
    throw SandboxError(cat("it has no image for linux/", kArchitecture,
                           ", only for: ", offered.empty() ? "nothing" : join(offered, ", ")));
  }
  // A later variant may use instructions that this processor lacks.
  const auto plainest = std::ranges::find_if(fitting, [](const Json& descriptor) {
    const Json variant = member(member(descriptor, "platform"), "variant");
    return variant.is_null() || variant == kBaseVariant;
  });
  return read_descriptor(plainest != fitting.end() ? *plainest : fitting.front(), true);
}

}  // namespace

bool runs_here(const Json& platform) {
  const auto fits = [&](const char* name, std::string_view ours) {
    const Json value = member(platform, name);
    return value.is_null() || value.get<std::string>().empty() || value == ours;
  };
  return fits("os", "linux") && fits("architecture", kArchitecture);
}

std::string name_platform(const Json& platform) {
  if (!platform.is_object()) return "any";
  return cat(platform.value("os", "any"), '/', platform.value("architecture", "any")).substr(0, 64);
}

void Source::read(const Part& part, std::string_view what, const Sink& sink) {
  require_room(part.size.value_or(0));
  Digester digester = part.digest.empty() ? Digester() : Digester(part.digest);
  std::uint64_t size = 0;
  read_unverified(part, [&](std::string_view bytes) {
    size += bytes.size();
    if (size > part.size.value_or(size)) {
      throw SandboxError(cat(what, " is longer than its manifest says, so its digest is wrong"));
    }
    digester.add(bytes);
    sink(bytes);
  });
  if (!part.digest.empty()) digester.verify(what);
  if (size != part.size.value_or(size))
    throw SandboxError(cat(what, " is shorter than its manifest says"));
}

std::string Source::read_document(const Part& part, std::string_view what) {
  std::string text;
  read(part, what, [&](std::string_view bytes) {
    if (text.size() + bytes.size() > kLargestDocument) {
      throw SandboxError(cat(what, " is larger than 4 MiB, which is the limit"));
    }
    text += bytes;
  });
  return text;
}

Manifest Source::descend(Json document) {
  constexpr int kDeepestIndex = 4;
  for (int depth = 0; document.contains("manifests") && depth < kDeepestIndex; ++depth) {
    const Part chosen = choose_from_index(document["manifests"]);
    document = parse_document(read_document(chosen, "the manifest"), "the manifest");
  }
  if (!document.contains("config")) {
    throw SandboxError("its manifest is neither OCI's nor Docker's second version");
  }
  Manifest manifest{read_descriptor(document["config"], false)};
  for (const Json& layer : member(document, "layers")) {
    manifest.layers.push_back(read_descriptor(layer, false));
  }
  return manifest;
}

}  // namespace sandlock::puller
