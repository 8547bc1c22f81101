// What sandlock-image's two jobs share. docs/images.md states the limits.
#pragma once

#include <openssl/evp.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace sandlock::puller {

inline constexpr std::uint64_t kMostBytes = std::uint64_t{32} << 30U;  // packed, and unpacked
inline constexpr size_t kMostEntries = 1'000'000;
inline constexpr size_t kMostLayers = 256;
inline constexpr size_t kLargestDocument = 4U << 20U;

using Json = nlohmann::json;
using Sink = std::function<void(std::string_view)>;

// Throws if `bytes` is over the limit on an image's size.
void require_room(std::uint64_t bytes);

// Throws SandboxError unless it is a JSON object or array within the limits.
Json parse_document(std::string_view text, std::string_view what);
// Registries write null for a list that is empty.
Json member(const Json& object, const char* name);

// One line to whoever started us; see image/image.hpp.
void say(char kind, std::string_view text);

// Says how far a step has come, a few times a second.
class Ticker {
 public:
  explicit Ticker(std::uint64_t total) : total_(total) {}
  void reach(std::uint64_t bytes);

 private:
  std::uint64_t total_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

class Digester {
 public:
  // Of the same kind as `model`. Throws if that is no digest.
  explicit Digester(std::string_view model);
  Digester();

  void add(std::string_view bytes);
  [[nodiscard]] std::string finish();
  // Throws unless the bytes have the model's digest.
  void verify(std::string_view what);

 private:
  std::string model_;
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_;
};

}  // namespace sandlock::puller
