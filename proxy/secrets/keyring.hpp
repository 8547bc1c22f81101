// The values, and putting them into requests.
#pragma once

#include <string>
#include <vector>

#include "policy/http_rules.hpp"
#include "protocol/proxy_messages.hpp"
#include "proxy/http/head.hpp"
#include "proxy/secrets/masker.hpp"

namespace sandlock::proxy {

// What must not come back in the response to one request.
struct Exposure {
  std::vector<Disguise> disguises;
  bool was_sent = false;  // this very request carried a value

  // Masks it. Throws Malformed if its body could hide a value that was sent.
  void screen(Head& response) const;
};

// It never changes, so any thread may use it.
class Keyring {
 public:
  // `values` has one on each line.
  Keyring(const protocol::proxy::Setup& setup, std::string_view values);

  // A bit for each placeholder that its headers hold.
  [[nodiscard]] std::uint64_t carried_by(const Head& request) const;
  Exposure equip(Head& request, const protocol::proxy::Ruling& ruling) const;

 private:
  struct Key {
    std::string name;
    std::string value;
    std::string placeholder;
    std::vector<Disguise> disguises;
  };

  void swap_placeholders(Field& field, std::uint64_t swapped, Exposure& exposure) const;
  void add_credential(Head& request, const AuthRule& rule, Exposure& exposure) const;

  std::vector<Key> keys_;
  bool has_nested_values_ = false;
  std::vector<AuthRule> auth_rules_;
};

}  // namespace sandlock::proxy
