#include "e2b/plan/planner.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <mutex>

#include "base/error.hpp"
#include "base/glob.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/plan/ceiling.hpp"
#include "e2b/plan/narrowing.hpp"
#include "image/store.hpp"
#include "policy/checks.hpp"
#include "policy/http_rules.hpp"
#include "policy/image_reference.hpp"
#include "policy/options.hpp"
#include "policy/profile/profile.hpp"
#include "workspace/store.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::e2b {
namespace {

constexpr const char* kHome = "/home/user";
constexpr const char* kCommitsOnError = "the policy has --on-error commit";
constexpr std::uint64_t kUserId = 1000;
// /dev is the sandbox's own, so this leaves no mount point in its root.
constexpr const char* kHelperInRoot = "/dev/.sandlock-files";

// Every sandbox is granted the helper's path, so none may be able to turn it into a link.
std::string safe_helper(const std::string& helper, const Policy& ceiling, const Homes& homes) {
  if (!can_write(ceiling, helper)) return helper;
  std::string copy = join_path(homes.path(), "sandlock-files");
  const auto program = read_file(helper);
  const Fd file = open_path(copy, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IXUSR);
  if (!program || !file || !write_all(file.get(), *program)) fail("copy the file helper");
  return copy;
}

// A pause ends processes as an error does, and would then write the project.
bool commits_on_error(const Policy& policy) {
  return policy.workdir && policy.on_error == BranchAction::Commit;
}

// A supervisor runs the proxy from one of these, unconfined at first and with every secret.
std::string writable_proxy_folder(const std::string& helper, Policy ceiling) {
  if (ceiling.on_exit == BranchAction::Abort && !commits_on_error(ceiling)) ceiling.workdir.reset();
  std::vector folders{parent_path(helper)};
  if (folders.front().ends_with("/libexec/sandlock")) {
    folders.push_back(join_path(parent_path(parent_path(folders.front())), "bin"));
  }
  const auto any_covers = [](const std::vector<std::string>& patterns, const std::string& path) {
    return std::ranges::any_of(patterns, [&](const std::string& pattern) {
      return pattern_covers(real_path(pattern).value_or(absolute_path(pattern)), path);
    });
  };
  for (const std::string& folder : folders) {
    const std::string proxy = folder + "/sandlock-proxy";
    const bool is_guarded = any_covers(ceiling.fs_protected, folder) ||
                            any_covers(ceiling.fs_hidden, folder) ||
                            any_covers(ceiling.fs_denied, folder);
    if (can_write(ceiling, proxy) && (!is_guarded || any_covers(ceiling.fs_excepted, proxy))) {
      return folder;
    }
  }
  return "";
}

// It would lift the denial that keeps one of the server's own paths from every sandbox.
void require_no_exception(const Policy& ceiling, const std::string& path) {
  struct stat info{};
  const bool is_file = stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode);
  for (const std::string& given : ceiling.fs_excepted) {
    if (!given.starts_with('/') && !ceiling.chroot) continue;  // `pin_paths` has anchored a copy
    const std::string pattern = real_path(given).value_or(given);
    if (!pattern_covers(pattern, path) && (is_file || !pattern_goes_below(pattern, path))) continue;
    throw PolicyError(cat("--fs-except ", quote(given), " would open ", quote(path),
                          ", which is the server's own; except less"));
  }
}

// The places inside at which something of the host's is shown, each with whether it is read-only.
std::vector<MountRequest> shown_places(const Policy& policy) {
  std::vector<MountRequest> shown;
  shown.reserve(policy.fs_readable.size() + policy.fs_writable.size() + policy.fs_mount.size() + 1);
  for (const std::string& path : policy.fs_readable) shown.push_back({path, path, true});
  for (const std::string& path : policy.fs_writable) shown.push_back({path, path, false});
  for (const std::string& text : policy.fs_mount) shown.push_back(parse_mount(text));
  if (policy.workdir) shown.push_back({*policy.workdir, *policy.workdir, false});
  return shown;
}

// The account and its home must not be written among the host's files.
std::string covered_account(const Policy& policy) {
  for (const MountRequest& place : shown_places(policy)) {
    for (const char* path : {kHome, "/etc/passwd", "/etc/group"}) {
      if (is_within(path, place.inside)) return cat("the policy grants ", quote(place.inside));
    }
  }
  return "";
}

// Each path that leads through a link, with where it leads. Another root lacks the host's links.
TextMap linked_grants(const Policy& policy) {
  std::vector<std::string> paths = policy.unix_allow;
  for (const MountRequest& place : shown_places(policy)) {
    if (place.inside == place.host) paths.push_back(place.host);
  }
  TextMap links;
  for (const std::string& path : paths) {
    const std::string named = Places{.home = real_path(".").value_or("/")}.resolve(path);
    if (const auto real = real_path(path); real && *real != named && real_path(named) == real)
      links[named] = *real;
  }
  return links;
}

// Such a root is a layer already, and one that is never committed.
bool has_scratch_root(const Policy& policy) {
  return policy.chroot && policy.workdir == policy.chroot && policy.on_exit == BranchAction::Abort;
}

// What would not work as it does on the host's own root.
std::string obstacle_in(const Policy& policy) {
  if (commits_on_error(policy)) return kCommitsOnError;
  if (has_scratch_root(policy)) return "";
  if (policy.chroot) return "--chroot is given without `--workdir / --on-exit abort`";
  if (policy.no_defaults) return "the policy has --no-defaults";
  if (policy.as_project) return "the policy is a project's";
  if (is_adjustable(policy)) return "the policy's grants can change";
  for (const MountRequest& place : shown_places(policy)) {
    if (is_within(place.host, place.read_only ? "/dev" : "/proc")) {
      return cat("the policy grants ", quote(place.host));
    }
  }
  return covered_account(policy);
}

// The root's own grant lies above them, and only the broker then keeps a FIFO there closed.
bool shows_read_only_folder(const Policy& policy) {
  return std::ranges::any_of(shown_places(policy), [](const MountRequest& place) {
    struct stat info{};
    return place.read_only && (stat(place.host.c_str(), &info) != 0 || !S_ISREG(info.st_mode));
  });
}

void enter_image(GuestPlan& plan, const image::Image& root) {
  Policy& policy = plan.policy;
  if (commits_on_error(policy))
    throw PolicyError(cat(kCommitsOnError, "; drop it to use an image"));
  policy.image = root.reference();
  for (auto* paths : {&policy.fs_readable, &policy.fs_writable}) {
    std::erase_if(*paths, is_private_place);
  }
  if (const std::string cause = covered_account(policy); !cause.empty()) {
    throw PolicyError(cause + ", which would cover the image's account or its home; grant less");
  }
  policy.fs_broker = policy.fs_broker || shows_read_only_folder(policy);
  if (!policy.workdir && policy.on_exit == BranchAction::Commit) policy.on_exit.reset();
  plan.layout = Layout::Layer;
  plan.lacks_user = !root.config.is_host || policy.uid || policy.gid;
  policy.uid = policy.uid.value_or(kUserId);
  policy.gid = policy.gid.value_or(kUserId);
  if (!root.config.is_host) return;
  // As --clean-env gives them on the host's own root.
  policy.env.insert(policy.env.begin(), "LANG");
  if (const auto path = environment("PATH")) {
    policy.env.insert(policy.env.begin(), cat("PATH=", kHome, "/.local/bin:", *path));
  }
}

// Only the first rule that matches a request adds its header.
void require_first_for_host(const Policy& policy, const std::string& host) {
  const HostPort ours = parse_http_pattern(cat("* ", host, "/*")).place;
  for (const std::string& rule : policy.http_auth) {
    const HostPort other = parse_http_auth(rule).pattern.place;
    const std::uint16_t port = ours.port.value_or(other.port.value_or(kHttpsPort));
    if (other.covers(ours.host, port) || ours.covers(other.host, other.port.value_or(port))) {
      throw PolicyError(
          cat("another rule adds a header for ", quote(host), ", and a host can have only one"));
    }
  }
}

// The rules only filter, so they open no host that the network's rules keep closed.
void add_header_rules(GuestPlan& plan, const std::vector<HeaderRule>& headers) {
  Policy& policy = plan.policy;
  // Alone, the rule below would open the web.
  if (headers.empty() || !has_network(policy)) return;
  // --http-auth needs an HTTP rule, and this one refuses nothing that exists.
  if (!has_http_rules(policy)) policy.http_deny.emplace_back("* sandlock.invalid/*");
  for (const auto& [host, header, value] : headers) {
    require_first_for_host(policy, host);
    const std::string name = cat("e2b-header-", plan.header_values.size() + 1);
    policy.http_auth.push_back(cat("* ", host, "/* header:", header, ' ', name));
    plan.header_values[name] = value;
  }
}

}  // namespace

struct Planner::HostImage {
  std::mutex mutex;
  std::optional<image::Image> image;

  const image::Image& get() {
    const std::scoped_lock lock(mutex);
    if (!image) image = image::obtain(std::string(kHostImage));
    return *image;
  }
};

Planner::Planner(Policy ceiling, const std::string& helper, std::vector<std::string> closed,
                 const std::vector<std::string>& secret)
    : links_(linked_grants(ceiling)),
      ceiling_(pin_paths(std::move(ceiling))),
      homes_(ceiling_),
      helper_(safe_helper(helper, ceiling_, homes_)),
      writable_proxy_folder_(writable_proxy_folder(helper, ceiling_)),
      closed_(std::move(closed)),
      host_(std::make_shared<HostImage>()) {
  for (const std::string& path : secret) {
    if (!can_read(ceiling_, path)) continue;
    require_no_exception(ceiling_, path);
    ceiling_.fs_denied.push_back(escape_glob(path));
  }
}

std::string Planner::obstacle_to_layer() const {
  return obstacle_in(ceiling_);
}

bool Planner::takes_images() const {
  return best_ != Layout::Folder && !ceiling_.chroot && !ceiling_.no_defaults &&
         !commits_on_error(ceiling_);
}

Policy Planner::policy_of(const Template& source) const {
  if (source.profile.empty()) return ceiling_;
  try {
    profile::Profile loaded = profile::load_template(source.profile, ceiling_);
    drop_spare_grants(loaded, ceiling_, /*has_private_places=*/best_ != Layout::Folder);
    return apply_template(ceiling_, std::move(loaded.policy));
  } catch (const Error& error) {
    throw PolicyError(cat("template ", quote(source.profile), ": ", error.what()));
  }
}

Policy Planner::narrowed(Policy policy, const Egress& egress) const {
  narrow_network(policy, egress);
  for (const std::string& rule : closed_) add_denial(policy, rule);
  return policy;
}

Policy Planner::plan_network(const Template& source, const Egress& egress) const {
  const Policy policy = narrowed(policy_of(source), egress);
  return {.net_allow = policy.net_allow, .net_deny = policy.net_deny};
}

void Planner::choose_root(GuestPlan& plan, const Template& source, Layout at_best) const {
  Policy& policy = plan.policy;
  workspace::Record origin;
  if (source.snapshot) {
    origin = workspace::Workspace::open(*source.snapshot).record();
    // It would bring its project along.
    if (!origin.folder.empty() && origin.folder != policy.workdir) {
      throw PolicyError(cat("the snapshot is one of ", quote(origin.folder),
                            "; start `sandlock serve` with that --workdir"));
    }
    policy.from_snapshot = source.snapshot;
  }
  const auto named =
      image::for_sandbox(origin.root.empty() ? source.image : std::nullopt, origin.root);
  if (named) {
    if (policy.chroot || (named->config.is_host && policy.no_defaults)) {
      throw PolicyError("the template's image lies outside --chroot or --no-defaults; drop that");
    }
    return enter_image(plan, *named);
  }
  plan.layout = std::min(best_, at_best);
  if (plan.layout != Layout::Layer) return;
  if (!obstacle_in(policy).empty()) {
    plan.layout = Layout::Home;
  } else if (policy.chroot) {
    plan.lacks_user = true;
  } else {
    enter_image(plan, host_->get());
  }
}

void Planner::lay_out(GuestPlan& plan) const {
  Policy& policy = plan.policy;
  name_paths_inside(policy);
  if (plan.layout != Layout::Layer) plan.host_home = join_path(homes_.path(), plan.id);
  plan.places.home = plan.layout == Layout::Folder ? plan.host_home : kHome;
  plan.places.start = policy.cwd.value_or(plan.places.home);
  if (plan.layout == Layout::Folder) {
    policy.fs_writable.push_back(plan.host_home);
  } else {
    policy.isolate = true;
  }
  if (plan.layout == Layout::Home) policy.fs_mount.push_back(cat(kHome, ':', plan.host_home));
  if (has_own_root(policy)) {
    plan.helper = kHelperInRoot;
    policy.fs_mount.push_back(cat(kHelperInRoot, ':', helper_, ":ro"));
  } else {
    plan.helper = helper_;
    policy.fs_readable.push_back(helper_);
  }
  if (!policy.cwd) policy.cwd = plan.lacks_user ? "/" : plan.places.home;
  policy.private_home = false;  // it has one already
  policy.clean_env = true;
  policy.env.insert(policy.env.begin(), {"HOME=" + plan.places.home, "USER=user", "LOGNAME=user",
                                         "E2B_SANDBOX=true", "E2B_SANDBOX_ID=" + plan.id});
  // As on E2B, a timeout or a kill does not wait.
  if (!policy.grace) policy.grace = std::chrono::milliseconds(0);
}

GuestPlan Planner::plan(const std::string& id, const Template& source, const Order& order,
                        Layout at_best) const {
  const Policy whole = policy_of(source);
  GuestPlan plan{.id = id, .policy = narrowed(whole, {}), .variables = order.variables};
  Policy& policy = plan.policy;
  if (const Policy wanted = narrowed(whole, order.egress); wanted != policy) {
    plan.network = {.net_allow = wanted.net_allow, .net_deny = wanted.net_deny};
  }
  if (has_network(policy)) policy.adjustable_net = true;
  add_header_rules(plan, order.egress.headers);
  if (needs_proxy(policy) && !writable_proxy_folder_.empty()) {
    throw PolicyError(cat("secrets and HTTP rules need sandlock's proxy, which a sandbox could ",
                          "replace; start `sandlock serve` with --fs-protect ",
                          shell_quote(writable_proxy_folder_)));
  }
  if (const auto size = order.size.mebibytes) {
    narrow_memory(policy, static_cast<std::uint64_t>(*size) << 20U);
  }
  if (order.size.cores) narrow_cores(policy, *order.size.cores);
  choose_root(plan, source, at_best);
  const bool could_have_layer = best_ == Layout::Layer && obstacle_to_layer().empty();
  if (ceiling_.max_disk && could_have_layer && plan.layout != Layout::Layer) {
    throw PolicyError(cat("template ", quote(source.profile), " cannot have a layer, and the ",
                          "server's --max-disk would not count its home"));
  }
  if (policy.image) plan.links = links_;
  lay_out(plan);
  return plan;
}

}  // namespace sandlock::e2b
