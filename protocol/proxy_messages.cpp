#include "protocol/proxy_messages.hpp"

#include <cstring>

namespace sandlock::protocol::proxy {

void put_field(std::string& bytes, std::uint64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_field(std::string& bytes, const std::string& text) {
  put_field(bytes, text.size());
  bytes += text;
}

void put_field(std::string& bytes, const std::vector<std::string>& texts) {
  put_field(bytes, texts.size());
  for (const std::string& text : texts) put_field(bytes, text);
}

bool take_field(std::string_view& bytes, std::uint64_t& number) {
  if (bytes.size() < sizeof number) return false;
  std::memcpy(&number, bytes.data(), sizeof number);
  bytes.remove_prefix(sizeof number);
  return true;
}

bool take_field(std::string_view& bytes, std::string& text) {
  std::uint64_t size = 0;
  if (!take_field(bytes, size) || size > bytes.size()) return false;
  text = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return true;
}

bool take_field(std::string_view& bytes, std::vector<std::string>& texts) {
  std::uint64_t count = 0;
  if (!take_field(bytes, count)) return false;
  while (texts.size() < count) {
    if (!take_field(bytes, texts.emplace_back())) return false;
  }
  return true;
}

}  // namespace sandlock::protocol::proxy
