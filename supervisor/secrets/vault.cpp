#include "supervisor/secrets/vault.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <span>

#include "base/error.hpp"
#include "base/text.hpp"
#include "policy/options.hpp"
#include "supervisor/secrets/placeholders.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): the supervisor still has one thread

namespace sandlock::supervisor {
namespace {

using Source = ValueSource::Kind;

// With a line's end, and a byte to tell that there is more.
constexpr size_t kRoomForValue = Vault::kLongestValue + 3;
constexpr size_t kVaultSize = kMostKeptValues * kRoomForValue;

[[noreturn]] void refuse_value(const KeptValue& kept, std::string_view why) {
  throw PolicyError(cat(kept.label(), ": ", why));
}

Fd open_source(const KeptValue& kept) {
  const std::string& name = kept.source.name;
  if (kept.source.kind == Source::File) {
    Fd file = open_path(name, O_RDONLY | O_NOCTTY);
    if (!file) refuse_value(kept, cat("cannot read ", quote(name), ": ", describe_errno(errno)));
    return file;
  }
  // Ours are all close-on-exec, and none that was handed down is.
  const int number = to_number<int>(name).value_or(-1);
  if (fcntl(number, F_GETFD) != 0) {
    refuse_value(kept, cat("sandlock was not given descriptor ", name, "; use env: or file:"));
  }
  return Fd(number);
}

size_t read_source(const KeptValue& kept, std::span<char> room) {
  size_t size = 0;
  if (kept.source.kind == Source::Variable) {
    const char* value = std::getenv(kept.source.name.c_str());
    // Its name is not shown, in case the shell has put the value there.
    if (value == nullptr) {
      throw PolicyError(cat(kept.is_variable ? "a --secret" : kept.label(),
                            " names a variable that is not set; export it, and write no '$'"));
    }
    for (; size < room.size() && value[size] != '\0'; ++size) room[size] = value[size];
    return size;
  }
  const Fd file = open_source(kept);
  for (ssize_t got = 1; got > 0 && size < room.size(); size += got) {
    got = retry([&] { return read(file.get(), &room[size], room.size() - size); });
    if (got < 0) refuse_value(kept, "cannot read its value: " + describe_errno(errno));
  }
  return size;
}

void replace_value(const Vault::Entry& entry, std::span<char> text) {
  if (entry.value.size() < kShortestMasked) return;
  const std::string_view view(text.data(), text.size());
  for (size_t at = 0; (at = view.find(entry.value, at)) != view.npos; at += entry.value.size()) {
    std::ranges::copy(entry.placeholder, &text[at]);
  }
}

}  // namespace

void Vault::Unmap::operator()(char* pages) const {
  munmap(pages, kVaultSize);
}

Vault::Vault(const Policy& policy) {
  const std::vector<KeptValue> values = kept_values(policy);
  if (values.empty()) return;
  void* pages =
      mmap(nullptr, kVaultSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) fail("make room for the secrets");
  pages_.reset(static_cast<char*>(pages));
  check(madvise(pages, kVaultSize, MADV_DONTFORK), "keep the secrets from init");
  check(madvise(pages, kVaultSize, MADV_DONTDUMP), "keep the secrets from core dumps");
  for (const KeptValue& kept : values) {
    const std::string_view value = load(kept);
    entries_.push_back({kept, value, make_placeholder(policy, kept, value.size())});
    if (value.size() >= kShortestMasked) continue;
    warnings_.push_back(cat(kept.label(), " is shorter than ", kShortestMasked,
                            " bytes, so it is not looked for in responses or other variables"));
  }
  for (const Option& option : policy_options()) {
    for (const std::string& text : option.get(policy)) require_absent(text, option.label());
  }
  clear_environment();
}

std::string_view Vault::load(const KeptValue& kept) {
  const std::span room(pages_.get() + used_, kRoomForValue);
  std::string_view value(room.data(), read_source(kept, room));
  const bool is_whole = value.size() < room.size();
  while (value.ends_with('\n') || value.ends_with('\r')) value.remove_suffix(1);
  if (value.empty()) refuse_value(kept, "its value is empty");
  if (!is_whole || value.size() > kLongestValue) {
    refuse_value(kept, cat("its value is longer than ", kLongestValue, " bytes"));
  }
  if (std::ranges::any_of(value, [](unsigned char byte) { return std::iscntrl(byte) != 0; })) {
    refuse_value(kept, "its value has several lines or a control character, as no header can");
  }
  room[value.size()] = '\n';
  used_ += value.size() + 1;
  return value;
}

// In place, since that is the memory that init inherits and /proc/PID/environ shows.
void Vault::clear_environment() const {
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    const size_t equals = text.find('=');
    if (equals == text.npos) continue;
    const std::span value(*variable + equals + 1, text.size() - equals - 1);
    for (const Entry& entry : entries_) {
      const auto& [kind, name] = entry.kept.source;
      if (kind == Source::Variable && text.substr(0, equals) == name) std::ranges::fill(value, 'x');
      replace_value(entry, value);
    }
  }
  for (const Entry& entry : entries_) {
    if (entry.kept.source.kind == Source::Variable) unsetenv(entry.kept.source.name.c_str());
  }
  for (const auto& [kept, value, placeholder] : entries_) {
    if (kept.is_variable)
      check(setenv(kept.name.c_str(), placeholder.c_str(), 1), "set a variable");
  }
}

void Vault::require_absent(std::string_view text, std::string_view holder) const {
  for (const Entry& entry : entries_) {
    if (entry.value.size() < kShortestMasked || text.find(entry.value) == text.npos) continue;
    throw PolicyError(cat(holder, " holds the value of ", entry.kept.label(), ", which would then ",
                          "be inside; let a shell in the sandbox expand the variable"));
  }
}

Fd Vault::as_file() const {
  return make_memfd("values", {pages_.get(), used_});
}

void Vault::screen(protocol::SpawnRequest& request) const {
  for (const std::string& argument : request.argv) require_absent(argument, "the command");
  for (const Entry& entry : entries_) {
    const std::string start = entry.kept.name + '=';
    for (std::string& assignment : request.env) {
      if (assignment.starts_with(start) &&
          std::string_view(assignment).substr(start.size()) == entry.value) {
        assignment = start + entry.placeholder;
      }
      replace_value(entry, assignment);
    }
  }
}

}  // namespace sandlock::supervisor

// NOLINTEND(concurrency-mt-unsafe)
