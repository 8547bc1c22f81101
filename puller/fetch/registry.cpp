// A registry, as the OCI distribution specification and Docker's token authentication describe it.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/text.hpp"
#include "image/image.hpp"
#include "puller/fetch/credentials.hpp"
#include "puller/fetch/http_client.hpp"
#include "puller/fetch/source.hpp"

namespace sandlock::puller {
namespace {

using namespace std::chrono_literals;
using proxy::Field;
using proxy::Head;

constexpr int kMostTries = 5;
constexpr int kMostRedirects = 10;
constexpr auto kLongestWait = 60s;
constexpr size_t kLongestReply = 64U << 10U;
constexpr const char* kManifestTypes =
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json";

// A response whose body is short.
struct Reply {
  Head head;
  std::string body;

  Sink keep(const Head& given) {
    head = given;
    return [this](std::string_view bytes) {
      if (body.size() + bytes.size() > kLongestReply) throw SandboxError("an answer is too long");
      body += bytes;
    };
  }
};

// The parameters of a WWW-Authenticate field, as in: Bearer realm="…",service="…"
std::map<std::string, std::string> read_challenge(std::string_view text) {
  std::map<std::string, std::string> parameters;
  text.remove_prefix(std::min(text.find(' '), text.size()));
  for (size_t equals = 0; (equals = text.find('=')) != std::string_view::npos;) {
    const std::string name = lower(trim(text.substr(0, equals)));
    text.remove_prefix(equals + 1);
    const bool is_quoted = text.starts_with('"');
    if (is_quoted) text.remove_prefix(1);
    const std::string_view value = text.substr(0, text.find(is_quoted ? '"' : ','));
    parameters.emplace(name, value);
    const size_t comma = text.find(',', value.size());
    text = comma == std::string_view::npos ? "" : text.substr(comma + 1);
  }
  return parameters;
}

// How long a server that is busy asks us to wait; nothing if it refuses for good.
std::optional<std::chrono::seconds> wait_asked_by(const Head& head) {
  const unsigned status = head.status;
  if (status != 408 && status != 429 && (status < 500 || status == 501)) return std::nullopt;
  const std::chrono::seconds wait(to_number<unsigned>(head.value("Retry-After")).value_or(0));
  return wait <= kLongestWait ? std::optional(wait) : std::nullopt;
}

class Registry final : public Source {
 public:
  explicit Registry(const ImageReference& reference)
      : reference_(reference),
        credentials_(find_credentials(reference.place, reference.repository)),
        client_(reference.place),
        base_(Url::parse("https://" + (reference.place == kDefaultRegistry ? "registry-1.docker.io"
                                                                           : reference.place))
                  .value_or(Url())) {}

  Manifest find_manifest() override {
    const std::string text = read_document(
        {.digest = reference_.digest, .name = reference_.tag, .is_manifest = true}, "the manifest");
    if (reference_.digest.empty() && is_digest(stated_digest_)) {
      Digester digester(stated_digest_);
      digester.add(text);
      digester.verify("the manifest");
    }
    return descend(parse_document(text, "the manifest"));
  }

 private:
  // A registry elsewhere must neither strip TLS nor aim us at this machine's own servers.
  [[nodiscard]] Url require_safe(std::optional<Url> url) const {
    if (!url) throw SandboxError("the registry sends us to something that is no URL");
    if (url->is_loopback() ? !base_.is_loopback() : !url->is_secure) {
      throw SandboxError(cat("the registry sends us to ", url->is_secure ? "https://" : "http://",
                             url->authority(), "; plain HTTP and loopback are for a registry ",
                             "that is on loopback itself"));
    }
    return std::move(*url);
  }

  void refuse_or_wait(const Reply& reply) {
    const Json errors = member(Json::parse(reply.body, nullptr, false), "errors");
    const Json said = errors.is_array() && !errors.empty() ? member(errors[0], "message") : Json();
    const unsigned status = reply.head.status;
    std::string message = cat("the registry answers ", status);
    if (said.is_string()) message += cat(", ", quote(said.get<std::string>().substr(0, 200)));
    if (const auto wait = wait_asked_by(reply.head)) {
      asked_wait_ = *wait;
      throw PassingFailure(message);
    }
    if (status == 401 || status == 403) {
      message += cat("; check the name, and run `docker login ", reference_.place, '`',
                     credentials_ ? " again" : " if the image is private");
    }
    throw SandboxError(status == 404 ? message + "; check the name and the tag" : message);
  }

  std::string fetch_token(std::string_view challenge) {
    auto parameters = read_challenge(challenge);
    Url realm = require_safe(Url::parse(parameters["realm"]));
    std::string form =
        "scope=" + percent_encoded(cat("repository:", reference_.repository, ":pull"));
    if (parameters.contains("service"))
      form += "&service=" + percent_encoded(parameters["service"]);
    std::vector<Field> fields;
    std::string body;
    if (credentials_ && !credentials_->identity_token.empty()) {
      fields.push_back({"Content-Type", "application/x-www-form-urlencoded"});
      body = cat(form, "&grant_type=refresh_token&client_id=sandlock&refresh_token=",
                 percent_encoded(credentials_->identity_token));
    } else {
      realm.target += cat(realm.target.find('?') == std::string::npos ? '?' : '&', form);
      if (credentials_) fields.push_back({"Authorization", "Basic " + credentials_->basic});
    }
    Reply reply;
    client_.request(realm, fields, body, std::bind_front(&Reply::keep, &reply));
    if (reply.head.status != 200) refuse_or_wait(reply);
    const Json answer = parse_document(reply.body, "the token server's answer");
    std::string token = answer.value("token", "");
    if (token.empty()) token = answer.value("access_token", "");
    const auto is_plain = [](unsigned char letter) { return letter > ' ' && letter <= '~'; };
    if (token.empty() || !std::ranges::all_of(token, is_plain)) {
      throw SandboxError("the token server gives no token");
    }
    return token;
  }

  // False if there is nothing to try.
  bool log_in(const Head& refusal) {
    const std::string_view challenge = refusal.value("WWW-Authenticate");
    if (lower(challenge).starts_with("bearer ")) {
      authorization_ = "Bearer " + fetch_token(challenge);
    } else if (credentials_ && lower(challenge).starts_with("basic")) {
      authorization_ = "Basic " + credentials_->basic;
    }
    return !authorization_.empty();
  }

  // Gives `sink` what follows the first `received` bytes, and counts it there.
  void try_once(const Part& part, std::uint64_t& received, const Sink& sink) {
    Url url = base_;
    url.target = cat("/v2/", reference_.repository, part.is_manifest ? "/manifests/" : "/blobs/",
                     part.name.empty() ? part.digest : part.name);
    bool has_logged_in = false;
    for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
      std::vector<Field> fields{{"Accept", part.is_manifest ? kManifestTypes : "*/*"}};
      if (received > 0) fields.push_back({"Range", cat("bytes=", received, '-')});
      if (!authorization_.empty() && url.has_origin_of(base_)) {
        fields.push_back({"Authorization", authorization_});
      }
      Reply reply;
      std::uint64_t repeated = 0;  // a server may ignore the range
      const Sink take = [&](std::string_view bytes) {
        const size_t skipped = std::min<std::uint64_t>(repeated, bytes.size());
        repeated -= skipped;
        received += bytes.size() - skipped;
        sink(bytes.substr(skipped));
      };
      client_.request(url, fields, "", [&](const Head& head) {
        has_answered_ = true;
        const Sink keep = reply.keep(head);
        if (head.status == 200) repeated = received;
        return head.status == 200 || head.status == 206 ? take : keep;
      });
      const unsigned status = reply.head.status;
      if (status == 200 || status == 206) {
        stated_digest_ = reply.head.value("Docker-Content-Digest");
        return;
      }
      if (status / 100 == 3) {
        url = require_safe(url.follow(reply.head.value("Location")));
      } else if (status != 401 || !url.has_origin_of(base_) || std::exchange(has_logged_in, true) ||
                 !log_in(reply.head)) {
        refuse_or_wait(reply);
      }
    }
    throw SandboxError("the registry redirects without end");
  }

  void read_unverified(const Part& part, const Sink& sink) override {
    std::uint64_t received = 0;
    for (int tries = 1;; ++tries) {
      try {
        return try_once(part, received, sink);
      } catch (const PassingFailure& failure) {
        if (dynamic_cast<const NoTls*>(&failure) != nullptr && base_.is_secure &&
            base_.is_loopback() && !has_answered_) {
          base_.is_secure = false;
          continue;
        }
        if (tries >= kMostTries) throw;
        say(image::kStepLine, cat(failure.what(), "; trying again"));
        std::this_thread::sleep_for(std::max<std::chrono::milliseconds>(
            std::exchange(asked_wait_, 0s), 100ms * (1U << static_cast<unsigned>(tries))));
      }
    }
  }

  ImageReference reference_;
  std::optional<Credentials> credentials_;
  HttpClient client_;
  Url base_;
  bool has_answered_ = false;  // after that, a failed handshake is no reason to do without TLS
  std::string authorization_;
  std::string stated_digest_;  // of the last part
  std::chrono::seconds asked_wait_{0};
};

}  // namespace

std::unique_ptr<Source> open_registry(const ImageReference& reference) {
  return std::make_unique<Registry>(reference);
}

}  // namespace sandlock::puller
