#include "puller/shared/common.hpp"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fd.hpp"
#include "base/json_shape.hpp"
#include "base/text.hpp"
#include "image/image.hpp"
#include "policy/image_reference.hpp"
#include "proxy/secrets/base64.hpp"
#include "sandlock/error.hpp"
#include "sandlock/outcome.hpp"

namespace sandlock::puller {

void require_room(std::uint64_t bytes) {
  constexpr unsigned kGibiShift = 30;
  if (bytes <= kMostBytes) return;
  throw SandboxError(
      cat("the image is larger than ", kMostBytes >> kGibiShift, " GiB, which is the limit"));
}

Json parse_document(std::string_view text, std::string_view what) {
  constexpr size_t kMostValues = 200'000;
  if (const std::string excess = json_excess(text, kMostValues); !excess.empty()) {
    throw SandboxError(cat(what, ' ', excess));
  }
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_structured()) throw SandboxError(cat(what, " is not JSON"));
  return json;
}

Json member(const Json& object, const char* name) {
  return object.is_object() ? object.value(name, Json()) : Json();
}

void say(char kind, std::string_view text) {
  std::string line = cat(kind, text);
  std::ranges::replace(line, '\n', ' ');
  if (!write_all(STDOUT_FILENO, line + '\n')) _exit(kStatusFailure);
}

void Ticker::reach(std::uint64_t bytes) {
  constexpr unsigned kMebiShift = 20;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_ < std::chrono::milliseconds(200)) return;
  last_ = now;
  say(image::kTickLine,
      cat(bytes >> kMebiShift, total_ == 0 ? "" : cat(" of ", total_ >> kMebiShift), " MiB"));
}

Digester::Digester() : Digester("sha256:" + std::string(64, '0')) {}

Digester::Digester(std::string_view model)
    : model_(model), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!is_digest(model)) throw SandboxError("the image has a digest that is no SHA-256 or SHA-512");
  const EVP_MD* const kind = model.starts_with("sha256:") ? EVP_sha256() : EVP_sha512();
  if (!context_ || EVP_DigestInit_ex(context_.get(), kind, nullptr) != 1) {
    throw SandboxError("cannot compute a digest");
  }
}

void Digester::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), proxy::as_bytes(bytes), bytes.size());
}

std::string Digester::finish() {
  std::string bytes(EVP_MD_CTX_get_size(context_.get()), '\0');
  EVP_DigestFinal_ex(context_.get(), proxy::room_in(bytes), nullptr);
  return model_.substr(0, model_.find(':') + 1) + to_hex(bytes);
}

void Digester::verify(std::string_view what) {
  if (finish() == model_) return;
  throw SandboxError(cat(what, " does not match its digest, ", model_,
                         "; it is damaged, or has been tampered with"));
}

}  // namespace sandlock::puller
