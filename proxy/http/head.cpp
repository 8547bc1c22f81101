#include "proxy/http/head.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"

namespace sandlock::proxy {
namespace {

const char* reason_for(unsigned status) {
  switch (status) {
    case kBadRequest:
      return "Bad Request";
    case kForbidden:
      return "Forbidden";
    case kTooSlow:
      return "Request Timeout";
    case kHeadTooLong:
      return "Request Header Fields Too Large";
    default:
      return "Bad Gateway";
  }
}

}  // namespace

bool Field::is(std::string_view other) const {
  return std::ranges::equal(name, other, [](unsigned char one, unsigned char two) {
    return std::tolower(one) == std::tolower(two);
  });
}

size_t Head::count(std::string_view name) const {
  return std::ranges::count_if(fields, [&](const Field& field) { return field.is(name); });
}

std::string_view Head::value(std::string_view name) const {
  const auto found = std::ranges::find_if(fields, [&](const Field& one) { return one.is(name); });
  return found == fields.end() ? std::string_view() : found->value;
}

std::vector<std::string> Head::list(std::string_view name) const {
  std::vector<std::string> items;
  for (const Field& field : fields) {
    if (!field.is(name)) continue;
    for (const std::string_view item : split(field.value, ',')) items.push_back(lower(trim(item)));
  }
  return items;
}

bool Head::lists(std::string_view name, std::string_view item) const {
  return std::ranges::count(list(name), item) > 0;
}

void Head::erase(std::string_view name) {
  std::erase_if(fields, [&](const Field& field) { return field.is(name); });
}

void Head::set(std::string_view name, std::string text) {
  const auto is_it = [&](const Field& field) { return field.is(name); };
  const auto first = std::ranges::find_if(fields, is_it);
  if (first == fields.end()) return fields.push_back({std::string(name), std::move(text)});
  first->value = std::move(text);
  fields.erase(std::remove_if(first + 1, fields.end(), is_it), fields.end());
}

std::string Head::as_http1() const {
  const char* version = is_http_1_0 ? "HTTP/1.0" : "HTTP/1.1";
  std::string text = method.empty() ? cat(version, ' ', status, ' ', reason, "\r\n")
                                    : cat(method, ' ', target, ' ', version, "\r\n");
  for (const Field& field : fields) text += cat(field.name, ": ", field.value, "\r\n");
  return text + "\r\n";
}

Head LocalReply::head() const {
  return {.status = status,
          .reason = reason_for(status),
          .fields = {{"Content-Type", "text/plain; charset=utf-8"},
                     {"Content-Length", cat(body().size())}}};
}

std::string LocalReply::body() const {
  return cat("sandlock: ", message, '\n');
}

}  // namespace sandlock::proxy
