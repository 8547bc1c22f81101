// What passes here may be written to a file that git obeys on the host, so this must read every
// text as git does, or refuse it. The tests compare the two.
#include "git/config_syntax.hpp"

#include <algorithm>

#include "base/glob.hpp"
#include "base/text.hpp"

namespace sandlock::git {
namespace {

bool is_blank(char letter) {
  return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}
bool is_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}
bool is_key_letter(char letter) {
  return is_letter(letter) || (letter >= '0' && letter <= '9') || letter == '-';
}

class ConfigParser {
 public:
  explicit ConfigParser(std::string_view text) : rest_(text) {
    constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
    if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
  }

  ParsedConfig parse() {
    // git reads on past a NUL, but cuts a name or a value short there.
    bool fine = true;
    const bool has_nul = rest_.find('\0') != std::string_view::npos;
    while (fine && !rest_.empty()) {
      const char letter = next();
      if (letter == '#' || letter == ';') {
        skip_line();
      } else if (letter == '[') {
        fine = read_header();
      } else if (!is_blank(letter)) {
        fine = is_letter(letter) && read_entry(letter);
      }
    }
    return {std::move(entries_), fine && !has_nul};
  }

 private:
  // The end of the text reads as line ends.
  char next() {
    if (rest_.starts_with("\r\n")) rest_.remove_prefix(1);
    if (rest_.empty()) return '\n';
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  void skip_line() {
    while (next() != '\n') continue;
  }

  bool read_header() {
    std::string section;
    char letter = next();
    for (; is_key_letter(letter) || letter == '.'; letter = next()) section += letter;
    prefix_ = lower(section) + '.';
    if (letter == ']') return !section.empty();
    if (!is_blank(letter)) return false;
    while (is_blank(letter) && letter != '\n') letter = next();
    if (letter != '"') return false;
    for (letter = next(); letter != '"'; letter = next()) {
      if (letter == '\\') letter = next();
      if (letter == '\n') return false;
      prefix_ += letter;
    }
    prefix_ += '.';
    return next() == ']';
  }

  bool read_entry(char letter) {
    if (prefix_.size() > kLongestSection || entries_.size() == kMostEntries) return false;
    std::string name;
    for (; is_key_letter(letter); letter = next()) name += letter;
    while (letter == ' ' || letter == '\t') letter = next();
    Entry entry{prefix_ + lower(name)};
    if (letter != '\n') {
      if (letter == '=') entry.value = read_value();
      if (!entry.value) return false;
      entry.value->resize(std::min(entry.value->size(), entry.value->find('\0')));
    }
    entry.key.resize(std::min(entry.key.size(), entry.key.find('\0')));
    entries_.push_back(std::move(entry));
    return true;
  }

  std::optional<std::string> read_value() {
    constexpr std::string_view kEscapes = "tbn\\\"";
    constexpr std::string_view kMeanings = "\t\b\n\\\"";
    std::string value;
    size_t spaces = 0;
    bool quoted = false;
    for (char letter = next(); letter != '\n'; letter = next()) {
      if (!quoted && (letter == '#' || letter == ';')) {
        skip_line();
        break;
      }
      if (!quoted && is_blank(letter)) {
        if (!value.empty()) ++spaces;
        continue;
      }
      value.append(spaces, ' ');
      spaces = 0;
      if (letter == '"') {
        quoted = !quoted;
      } else if (letter != '\\') {
        value += letter;
      } else if (const char escaped = next(); escaped != '\n') {
        const size_t known = kEscapes.find(escaped);
        if (known == std::string_view::npos) return std::nullopt;
        value += kMeanings[known];
      }
    }
    return quoted ? std::nullopt : std::optional(value);
  }

  std::string_view rest_;
  std::string prefix_;  // of the keys in the current section
  std::vector<Entry> entries_;
};

std::string in_quotes(std::string_view text) {
  std::string out = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') out += '\\';
    out += letter == '\n' ? 'n' : letter;
  }
  return out + '"';
}

}  // namespace

std::string_view Entry::section() const {
  return std::string_view(key).substr(0, key.find('.'));
}

std::optional<std::string_view> Entry::subsection() const {
  const size_t first = key.find('.');
  const size_t last = key.rfind('.');
  if (first == last) return std::nullopt;
  return std::string_view(key).substr(first + 1, last - first - 1);
}

std::string_view Entry::name() const {
  return std::string_view(key).substr(key.rfind('.') + 1);
}

bool Entry::is_among(std::string_view globs) const {
  return std::ranges::any_of(words(globs),
                             [&](std::string_view glob) { return name_matches(glob, key); });
}

ParsedConfig parse_config(std::string_view text) {
  return ConfigParser(text).parse();
}

std::string format_config(std::span<const Entry> entries) {
  std::string text;
  std::string current;
  for (const Entry& entry : entries) {
    if (entry.key.find('.') == std::string::npos) continue;  // it stood before any section
    const auto subsection = entry.subsection();
    const std::string header =
        cat('[', entry.section(), subsection ? ' ' + in_quotes(*subsection) : "", "]\n");
    if (header != current) text += current = header;
    text += cat('\t', entry.name(), entry.value ? " = " + in_quotes(*entry.value) : "", '\n');
  }
  return text;
}

}  // namespace sandlock::git
