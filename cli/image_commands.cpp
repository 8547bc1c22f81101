// `sandlock image`.
#include "cli/image_commands.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/path.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "image/store.hpp"
#include "policy/options.hpp"
#include "protocol/values.hpp"
#include "sandlock/error.hpp"
#include "view/probe.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::cli {
namespace {

constexpr size_t kShortId = 12;

// One line for each step, and on a terminal a line that says how far it has come.
class ProgressLines {
 public:
  explicit ProgressLines(bool quiet) : quiet_(quiet) {}
  ProgressLines(const ProgressLines&) = delete;
  ProgressLines& operator=(const ProgressLines&) = delete;
  ~ProgressLines() { clear(); }

  void show(const std::string& text, bool is_step) {
    if (quiet_) return;
    clear();
    if (is_step) return complain(text);
    is_ticking_ = isatty(STDERR_FILENO) != 0 && write_all(STDERR_FILENO, "  " + text);
  }

 private:
  void clear() {
    if (std::exchange(is_ticking_, false)) write_all(STDERR_FILENO, "\r\x1b[K");
  }

  bool quiet_;
  bool is_ticking_ = false;
};

void require_user_namespaces() {
  const confine::Identity identity{0, 0, geteuid(), getegid()};
  if (const auto refusal =
          view::try_view({.option = "--image", .identity = identity, .read_only = true})) {
    throw PolicyError(*refusal);
  }
}

}  // namespace

Arguments prepare_image(const Policy& policy, bool quiet) {
  if (!has_workspace(policy)) return {};
  validate_policy(policy);
  const auto& origin = policy.from_snapshot ? policy.from_snapshot : policy.workspace;
  const std::string rootfs = origin ? workspace::Workspace::open(*origin).record().root : "";
  ProgressLines lines(quiet);
  bool is_checked = false;
  const auto image = image::for_sandbox(policy.image, rootfs, [&](const auto& text, bool is_step) {
    // Before a long download, and not in the way of a start from the store.
    if (!std::exchange(is_checked, true)) require_user_namespaces();
    lines.show(text, is_step);
  });
  return image ? image->config.default_command() : Arguments();
}

int image_pull_command(const Arguments& arguments) {
  Parser parser("image pull", "Fetch and unpack an image, or its newer version, and print its id.");
  std::string reference;
  bool quiet = false;
  parser.positional("REF", "As for --image", reference);
  parser.flag("-q,--quiet", "Show no progress", quiet);
  parser.parse(arguments);
  std::string folder;
  {
    ProgressLines lines(quiet);
    folder = image::obtain(reference, {.refresh = true,
                                       .progress = std::bind_front(&ProgressLines::show, &lines)})
                 .folder;
  }
  print(last_name(folder) + '\n');
  return 0;
}

int image_list_command(const Arguments& arguments) {
  Parser parser("image list", "List the images that have been pulled.");
  bool as_json = false;
  parser.flag("--json", "Print an array of objects", as_json);
  parser.parse(arguments);
  protocol::Json json = protocol::Json::array();
  std::vector<std::vector<std::string>> rows{{"REFERENCE", "ID", "SIZE", "PULLED", "NEEDED BY"}};
  for (const image::Listed& one : image::list()) {
    json.push_back({{"id", one.id},
                    {"references", protocol::write_byte_list(one.references)},
                    {"rootfs", protocol::write_bytes(one.folder + "/rootfs")},
                    {"size_bytes", one.size},
                    {"pulled_at", utc_text(one.pulled_at)},
                    {"needed_by", one.needed_by}});
    for (const std::string& name : one.references.empty() ? Arguments{"-"} : one.references) {
      rows.push_back({name, one.id.substr(0, kShortId), rough_size(one.size),
                      utc_text(one.pulled_at),
                      one.needed_by.empty() ? "-" : join(one.needed_by, ",")});
    }
  }
  print(as_json ? protocol::display(json, 2) + '\n' : format_table(rows));
  return 0;
}

int image_remove_command(const Arguments& arguments) {
  Parser parser("image remove", "Delete images that nothing stands on.");
  Arguments names;
  parser.positionals("REF", "A reference or an id", names);
  parser.parse(arguments);
  image::sweep();
  for (const std::string& name : names) image::remove(name);
  return 0;
}

}  // namespace sandlock::cli
