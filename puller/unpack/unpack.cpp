#include "puller/unpack/unpack.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "image/image.hpp"
#include "puller/shared/confinement.hpp"
#include "puller/unpack/layer.hpp"

namespace sandlock::puller {
namespace {

struct Account {
  std::string name;
  std::uint32_t id = 0;
  std::uint32_t group = 0;
  std::string home;
};

// /etc/group has the first two of these in the same places.
std::vector<Account> read_accounts(Root& root, const std::string& path) {
  constexpr size_t kMostAccounts = 1000;
  std::vector<Account> accounts;
  const std::string text = root.read(path, kLargestDocument).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    auto fields = split(line, ':');
    fields.resize(6);
    const auto id = to_number<std::uint32_t>(fields[2]);
    if (!id || accounts.size() == kMostAccounts) continue;
    accounts.push_back({std::string(fields[0]), *id,
                        to_number<std::uint32_t>(fields[3]).value_or(0), std::string(fields[5])});
  }
  return accounts;
}

std::optional<Account> find_account(const std::vector<Account>& accounts, std::string_view word) {
  const auto number = to_number<std::uint32_t>(word);
  for (const Account& account : accounts) {
    if (number ? account.id == number : account.name == word) return account;
  }
  if (number || word == "root") return Account{.id = number.value_or(0)};
  return std::nullopt;
}

std::string text_of(const Json& value) {
  return value.is_null() ? "" : value.get<std::string>();
}

image::Config read_config(const Json& settings, Root& root) {
  const auto texts = [&](const char* name) {
    const Json list = member(settings, name);
    return list.is_null() ? std::vector<std::string>() : list.get<std::vector<std::string>>();
  };
  image::Config config{.env = texts("Env"),
                       .entrypoint = texts("Entrypoint"),
                       .cmd = texts("Cmd"),
                       .working_dir = text_of(member(settings, "WorkingDir"))};
  const std::vector<Account> users = read_accounts(root, "/etc/passwd");
  for (const Account& user : users) config.homes.emplace(user.id, user.home);
  config.homes.emplace(0, "/root");
  const std::string wanted = text_of(member(settings, "User"));
  const auto names = split(wanted, ':');
  const auto user = find_account(users, wanted.empty() ? "0" : names.front());
  if (!user) return config;
  if (names.size() < 2) {
    config.user = {user->id, user->group};
  } else if (const auto group = find_account(read_accounts(root, "/etc/group"), names[1])) {
    config.user = {user->id, group->id};
  }
  return config;
}

void add_folder(Root& root, const std::string& path, mode_t mode) {
  if (root.real_folder(path)) return;
  root.reach(path + "/-");
  if (const auto made = root.real_folder(path)) root.set_folder(*made, mode, {});
}

void add_file(Root& root, const std::string& path, std::string_view text) {
  const Root::Spot spot = root.reach(path);
  if (S_ISREG(spot.type())) return;
  if (spot.type() != 0) root.remove(spot);
  if (!write_all(open_at(spot.folder, spot.name, O_WRONLY | O_CREAT | O_EXCL, 0644).get(), text)) {
    fail(cat("write ", path));
  }
}

// What an engine gives every container, and what a root with no capabilities needs.
void furnish(Root& root, const image::Config& config) {
  for (const char* path : {"/dev", "/proc"}) {
    if (const Root::Spot spot = root.reach(path); spot.type() != 0 && !S_ISDIR(spot.type())) {
      root.remove(spot);
    }
    add_folder(root, path, 0755);
  }
  add_folder(root, "/tmp", ACCESSPERMS | S_ISVTX);
  add_folder(root, config.working_dir, 0755);
  for (const char* path : {"/etc/hosts", "/etc/resolv.conf"}) add_file(root, path, "");
  if (root.real_folder("/etc/apt/apt.conf.d")) {
    add_file(root, "/etc/apt/apt.conf.d/00sandlock",
             "// There is only one user here, so apt cannot switch to _apt.\n"
             "APT::Sandbox::User \"root\";\n");
  }
  if (root.real_folder("/etc/dpkg/dpkg.cfg.d")) {
    add_file(root, "/etc/dpkg/dpkg.cfg.d/00sandlock",
             "# With no capabilities, dpkg cannot reopen a read-only file to flush it.\n"
             "force-unsafe-io\n");
  }
  // Fedora and its kin leave it to a capability to write these.
  for (const char* path : {"", "/root", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/sbin"}) {
    root.add_folder_rights(path, S_IRWXU);
  }
}

}  // namespace

std::string unpack(const std::string& folder) {
  const std::string blobs = folder + "/blobs";
  const std::string rootfs = folder + "/image/rootfs";
  check(mkdir(rootfs.c_str(), S_IRWXU), "create the image's folder");
  confine_unpacker(blobs, rootfs);

  const Json document = parse_document(read_file(blobs + "/config").value_or(""), "the config");
  const Json digests = member(document.at("rootfs"), "diff_ids");
  Root root(open_path(rootfs, O_RDONLY | O_DIRECTORY));
  std::uint64_t size = 0;
  std::uint64_t streamed = 0;
  for (size_t index = 0; index < digests.size(); ++index) {
    const std::string name = cat("layer ", index + 1, " of ", digests.size());
    say(image::kStepLine, "unpacking " + name);
    const Fd file = open_path(cat(blobs, '/', index), O_RDONLY);
    check(file.get(), "open " + name);
    // The id is the config's digest, so the config must vouch for every byte.
    Digester digester(digests.at(index).get<std::string>());
    Ticker ticker(0);
    try {
      TarReader tar(file.get(), [&](std::string_view bytes) {
        require_room(streamed += bytes.size());
        digester.add(bytes);
        ticker.reach(streamed);
      });
      apply_layer(tar, root, size);
      tar.drain();
    } catch (const SandboxError& error) {
      throw SandboxError(cat(name, ": ", error.what()));
    }
    digester.verify(name);
  }
  image::Config config = read_config(member(document, "config"), root);
  config.size = size;
  furnish(root, config);
  root.finish();
  return encode_config(config);
}

}  // namespace sandlock::puller
