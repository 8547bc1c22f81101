#include "e2b/wire/failure.hpp"

#include <array>

#include "e2b/wire/json.hpp"
#include "sandlock/error.hpp"

namespace sandlock::e2b {
namespace {

struct Spelling {
  int status;
  std::string_view connect;
};

// In the order of Code.
constexpr auto kSpellings = std::to_array<Spelling>({
    {400, "invalid_argument"},
    {401, "unauthenticated"},
    {403, "permission_denied"},
    {404, "not_found"},
    {408, "deadline_exceeded"},
    {409, "already_exists"},
    {413, "resource_exhausted"},
    {415, "invalid_argument"},
    {416, "out_of_range"},
    {429, "resource_exhausted"},
    {431, "resource_exhausted"},
    {501, "unimplemented"},
    {502, "unavailable"},
    {504, "deadline_exceeded"},
    {507, "resource_exhausted"},
    {500, "internal"},
});
static_assert(kSpellings.size() == static_cast<size_t>(Code::Internal) + 1);

const Spelling& spelling(Code code) {
  return kSpellings.at(static_cast<size_t>(code));
}

}  // namespace

int Failure::http_status() const {
  return spelling(code_).status;
}

std::string Failure::rest_json() const {
  return Object().number("code", http_status()).text("message", what()).str();
}

std::string Failure::connect_json() const {
  return Object().text("code", spelling(code_).connect).text("message", what()).str();
}

void refuse(const std::string& message) {
  throw Failure(Code::InvalidArgument, message);
}

void unsupported(const std::string& what) {
  throw Failure(Code::Unimplemented, "sandlock does not support " + what);
}

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const PolicyError& error) {
    return {Code::InvalidArgument, error.what()};
  } catch (const std::exception& error) {
    return {Code::Internal, error.what()};
  }
}

Failure sandbox_gone() {
  return {Code::Gone, "The sandbox was not found: it was killed, or its timeout passed"};
}

}  // namespace sandlock::e2b
