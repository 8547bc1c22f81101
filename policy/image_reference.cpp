#include "policy/image_reference.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "sandlock/error.hpp"

namespace sandlock {
namespace {

using ImageKind = ImageReference::Kind;

// In the order of the enumeration.
constexpr std::array<std::string_view, 5> kTransports{
    "docker://", "oci:", "oci-archive:", "docker-archive:", "unpacked:"};
constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789._-";

bool is_spelt_with(std::string_view text, std::string_view letters) {
  return !text.empty() && text.find_first_not_of(letters) == std::string_view::npos;
}

bool is_plain_name(std::string_view name) {
  return is_spelt_with(name, kNameLetters) && name.find_first_of("._-") != 0;
}

// Removes and returns what follows the first `separator` from `start` on.
std::optional<std::string_view> cut_at(std::string_view& text, char separator, size_t start = 0) {
  const size_t at = text.find(separator, start);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(at + 1);
  text = text.substr(0, at);
  return rest;
}

bool is_registry_address(std::string_view host) {
  const auto port = cut_at(host, ':', host.starts_with('[') ? host.find(']') : 0);
  const bool is_v6 = host.starts_with('[') && host.ends_with(']') &&
                     is_spelt_with(host.substr(1, host.size() - 2), "0123456789abcdef:");
  return (is_v6 || is_plain_name(host)) && (!port || to_number<std::uint16_t>(*port) > 0);
}

ImageReference parse_registry_name(std::string_view text) {
  constexpr size_t kLongestName = 255;
  constexpr size_t kLongestTag = 128;
  ImageReference reference{.place = std::string(kDefaultRegistry)};
  const auto digest = cut_at(text, '@');
  const auto tag = cut_at(text, ':', text.rfind('/') + 1);
  // A first part is a registry only if it looks like a host.
  if (const std::string_view first = text.substr(0, text.find('/'));
      first != text && (first == "localhost" || first.find_first_of(".:") != std::string::npos)) {
    if (first != "index.docker.io") reference.place = lower(first);
    text.remove_prefix(first.size() + 1);
  }
  // The text is not quoted, since a mistaken one may hold a password.
  if (!is_registry_address(reference.place) || text.size() > kLongestName ||
      !std::ranges::all_of(split(text, '/'), is_plain_name) || (digest && !is_digest(*digest)) ||
      (tag && (tag->size() > kLongestTag || !is_spelt_with(lower(*tag), kNameLetters) ||
               tag->find_first_of(".-") == 0))) {
    throw PolicyError(
        "name an image as [docker://][HOST/]name[:TAG][@DIGEST], oci:DIR[:TAG], oci-archive:FILE "
        "or docker-archive:FILE");
  }
  const bool is_official =
      reference.place == kDefaultRegistry && text.find('/') == std::string_view::npos;
  reference.repository = cat(is_official ? "library/" : "", text);
  reference.digest = digest.value_or("");
  if (!digest) reference.tag = tag.value_or("latest");
  return reference;
}

}  // namespace

std::string ImageReference::text() const {
  if (kind == Kind::Host) return std::string(kHostImage);
  return cat(kTransports.at(static_cast<size_t>(kind)), place, repository.empty() ? "" : "/",
             repository, tag.empty() ? "" : ":", tag, digest.empty() ? "" : "@", digest);
}

ImageReference parse_image_reference(std::string_view text) {
  if (text == kHostImage) return {.kind = ImageKind::Host};
  if (text.starts_with("docker-daemon:")) {
    throw PolicyError(
        "sandlock talks to no daemon; run `docker save -o FILE`, and name docker-archive:FILE");
  }
  const auto* transport = std::ranges::find_if(
      kTransports, [&](std::string_view prefix) { return text.starts_with(prefix); });
  if (transport == kTransports.end()) return parse_registry_name(text);
  text.remove_prefix(transport->size());
  const auto kind = static_cast<ImageKind>(transport - kTransports.begin());
  if (kind == ImageKind::Registry) return parse_registry_name(text);
  const auto tag = kind == ImageKind::Unpacked ? std::nullopt : cut_at(text, ':');
  if (text.empty()) throw PolicyError(cat("a path must follow ", *transport));
  return {.kind = kind, .place = std::string(text), .tag = std::string(tag.value_or(""))};
}

bool is_digest(std::string_view text) {
  const auto digits = cut_at(text, ':').value_or("");
  const bool fits =
      (text == "sha256" && digits.size() == 64) || (text == "sha512" && digits.size() == 128);
  return fits && is_spelt_with(digits, "0123456789abcdef");
}

}  // namespace sandlock
