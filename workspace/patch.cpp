#include "workspace/patch.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "git/files.hpp"
#include "git/object_id.hpp"
#include "workspace/binary_patch.hpp"
#include "workspace/stack.hpp"

namespace sandlock::workspace {
namespace {

using Lines = std::span<const std::string_view>;

constexpr size_t kContext = 3;
// Past these, a shortest diff costs more than it is worth.
constexpr int kMostEdits = 2000;
constexpr std::int64_t kLargestText = std::int64_t{32} << 20U;

// Each keeps its newline, so a last line without one differs from the same line with one.
std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

// One of ' ', '-' and '+' for each line of the diff, by Myers's greedy search. Round d holds, for
// each number of deletions among d edits, how many old lines can be passed.
std::string shortest_script(Lines before, Lines after) {
  const auto old_count = static_cast<int>(before.size());
  const auto new_count = static_cast<int>(after.size());
  std::vector<std::vector<int>> rounds;
  const auto ends_in_insertion = [&](int edits, int deletions) {
    return deletions == 0 ||
           (deletions < edits && rounds[edits - 1][deletions - 1] < rounds[edits - 1][deletions]);
  };
  const auto start_of = [&](int edits, int deletions) {
    if (edits == 0) return 0;
    return ends_in_insertion(edits, deletions) ? rounds[edits - 1][deletions]
                                               : rounds[edits - 1][deletions - 1] + 1;
  };
  const auto trace_back = [&](int edits, int deletions) {
    std::string script;
    for (; edits >= 0; --edits) {
      script.append(rounds[edits][deletions] - start_of(edits, deletions), ' ');
      if (edits == 0) break;
      const bool inserted = ends_in_insertion(edits, deletions);
      script += inserted ? '+' : '-';
      if (!inserted) --deletions;
    }
    std::ranges::reverse(script);
    return script;
  };
  for (int edits = 0; edits <= kMostEdits && old_count > 0 && new_count > 0; ++edits) {
    rounds.emplace_back();
    for (int deletions = 0; deletions <= edits; ++deletions) {
      int x = start_of(edits, deletions);
      int y = x + edits - (2 * deletions);
      for (; x < old_count && y < new_count && before[x] == after[y]; ++x) ++y;
      rounds.back().push_back(x);
      if (x == old_count && y == new_count) return trace_back(edits, deletions);
    }
  }
  return std::string(before.size(), '-') + std::string(after.size(), '+');
}

std::string range(size_t skipped, size_t count) {
  return count == 1 ? cat(skipped + 1) : cat(count == 0 ? skipped : skipped + 1, ',', count);
}

// As git quotes a name.
std::string label(std::string_view side, std::string_view path) {
  std::string text(side);
  bool quoted = false;
  for (const unsigned char byte : path) {
    const bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
    quoted = quoted || !plain || byte == ' ';
    text += plain ? cat(static_cast<char>(byte)) : octal_escape(byte);
  }
  return quoted ? cat('"', text, '"') : text;
}

std::string_view git_mode(const Entry& entry) {
  if (S_ISLNK(entry.node.mode)) return "120000";
  return (entry.node.mode & S_IXUSR) != 0 ? "100755" : "100644";
}

std::string mode_lines(const Entry* before, const Entry* after) {
  if (before == nullptr) return cat("new file mode ", git_mode(*after), '\n');
  if (after == nullptr) return cat("deleted file mode ", git_mode(*before), '\n');
  if (git_mode(*before) == git_mode(*after)) return "";
  return cat("old mode ", git_mode(*before), "\nnew mode ", git_mode(*after), '\n');
}

std::optional<std::string> content_of(const Entry* entry) {
  if (entry == nullptr) return std::nullopt;
  const TemporaryMode opened_up(entry->handle.get(), S_IRUSR);
  return entry->content();
}

bool has_no_lines(const std::optional<std::string>& content) {
  return content &&
         (std::ssize(*content) > kLargestText || content->find('\0') != std::string::npos);
}

void count_lines(std::string_view hunks, FilePatch& patch) {
  for (const std::string_view line : lines_of(hunks)) {
    if (line.starts_with('+')) ++patch.added;
    if (line.starts_with('-')) ++patch.removed;
  }
}

// One side may be missing. With no `id_size`, a binary file is only named.
std::optional<FilePatch> file_patch(const std::string& path, const Entry* before,
                                    const Entry* after, std::optional<size_t> id_size) {
  if (before != nullptr && after != nullptr && same_content(*after, *before)) return std::nullopt;
  FilePatch patch{path};
  const std::string old_name = before != nullptr ? label("a/", path) : "/dev/null";
  const std::string new_name = after != nullptr ? label("b/", path) : "/dev/null";
  const bool is_huge = (before != nullptr && before->node.size > kLargestPatched) ||
                       (after != nullptr && after->node.size > kLargestPatched);
  const auto old_text = is_huge ? std::nullopt : content_of(before);
  const auto new_text = is_huge ? std::nullopt : content_of(after);
  patch.is_binary = is_huge || has_no_lines(old_text) || has_no_lines(new_text);
  std::string body;
  if (patch.is_binary && (is_huge || old_text != new_text)) {
    body = id_size && !is_huge ? binary_patch(old_text, new_text, *id_size)
                               : cat("index 0000000..0000000\nBinary files ", old_name, " and ",
                                     new_name, " differ\n");
  } else if (old_text.value_or("") != new_text.value_or("")) {
    const std::string hunks = unified_hunks(old_text.value_or(""), new_text.value_or(""));
    count_lines(hunks, patch);
    body = cat("--- ", old_name, "\n+++ ", new_name, '\n', hunks);
  }
  const std::string modes = mode_lines(before, after);
  if (modes.empty() && body.empty()) return std::nullopt;
  patch.text = cat("diff --git ", label("a/", path), ' ', label("b/", path), '\n', modes, body);
  return patch;
}

bool is_gits_own(std::string_view path) {
  return std::ranges::count(split(lower(path), '/'), ".git") > 0;
}

size_t id_size_in(const std::string& folder) {
  const std::string config = lower(git::read_regular(folder + "/.git/config").value_or(""));
  const bool is_long = config.find("objectformat = sha256") != std::string::npos;
  return is_long ? git::kSha256Size : git::kSha1Size;
}

const Entry* if_printable(const Entry& entry) {
  return S_ISREG(entry.node.mode) || S_ISLNK(entry.node.mode) ? &entry : nullptr;
}

}  // namespace

std::string unified_hunks(std::string_view before, std::string_view after) {
  const std::vector<std::string_view> old_lines = lines_of(before);
  const std::vector<std::string_view> new_lines = lines_of(after);
  const std::string script = shortest_script(old_lines, new_lines);
  std::string hunks;
  size_t at = 0;
  size_t old_at = 0;
  size_t new_at = 0;
  for (size_t first = 0; (first = script.find_first_not_of(' ', at)) != std::string::npos;) {
    size_t last = first;
    for (size_t next = first; next != std::string::npos && next - last <= (2 * kContext) + 1;) {
      last = next;
      next = script.find_first_not_of(' ', last + 1);
    }
    const size_t skipped = first - at > kContext ? first - at - kContext : 0;
    at += skipped;
    const size_t old_start = old_at += skipped;
    const size_t new_start = new_at += skipped;
    std::string body;
    for (; at < std::min(last + kContext + 1, script.size()); ++at) {
      const std::string_view line = script[at] == '+' ? new_lines[new_at] : old_lines[old_at];
      if (script[at] != '+') ++old_at;
      if (script[at] != '-') ++new_at;
      body += cat(script[at], line, line.ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
    }
    hunks += cat("@@ -", range(old_start, old_at - old_start), " +",
                 range(new_start, new_at - new_start), " @@\n", body);
  }
  return hunks;
}

void make_patches(const Record& record, Side side, const Plan& plan, bool with_data,
                  const std::function<void(const FilePatch&)>& take) {
  Stack layers(record, side);
  Tree beneath(record.lower(side), S_IRUSR | S_IXUSR);
  const auto id_size = with_data ? std::optional(id_size_in(record.lower(side))) : std::nullopt;
  for (const Step& step : plan.steps) {
    if (is_gits_own(step.path)) continue;
    const auto add = [&](const Entry* before, const Entry* after) {
      if (before == nullptr && after == nullptr) return;
      if (const auto patch = file_patch(step.path, before, after, id_size)) take(*patch);
    };
    const std::optional<Entry> theirs = beneath.find(step.path);
    const std::optional<Stack::Found> ours = layers.find(step.path);
    const Entry* before = theirs ? if_printable(*theirs) : nullptr;
    const Entry* after = ours ? if_printable(ours->entry) : nullptr;
    if (before != nullptr && after != nullptr &&
        S_ISLNK(before->node.mode) != S_ISLNK(after->node.mode)) {
      add(before, nullptr);
      before = nullptr;
    }
    add(before, after);
  }
}

}  // namespace sandlock::workspace
