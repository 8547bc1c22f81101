// What `docker login` or `podman login` has stored.
#pragma once

#include <optional>
#include <string>

namespace sandlock::puller {

struct Credentials {
  std::string basic;           // USER:PASSWORD in base64
  std::string identity_token;  // in place of those
};

// It may run the user's docker-credential-* program. Throws.
std::optional<Credentials> find_credentials(const std::string& registry,
                                            const std::string& repository);

}  // namespace sandlock::puller
