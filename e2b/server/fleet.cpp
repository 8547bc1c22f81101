#include "e2b/server/fleet.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/server/ceiling.hpp"
#include "e2b/server/secrets.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kMostSandboxes = 1024;
constexpr const char* kHome = "/home/user";
constexpr const char* kHelperInRoot = "/home/.sandlock-files";

// Every sandbox is granted the helper's path, so none may be able to turn it into a link.
std::string safe_helper(const std::string& helper, const Policy& ceiling, const Homes& homes) {
  if (!can_write(ceiling, helper)) return helper;
  std::string copy = join_path(homes.path(), "sandlock-files");
  const auto program = read_file(helper);
  const Fd file = open_path(copy, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IXUSR);
  if (!program || !file || !write_all(file.get(), *program)) fail("copy the file helper");
  return copy;
}

// The SDKs put an id into host names, in front of a dash.
std::string new_id() {
  return "e2b" + random_hex(8);
}

}  // namespace

void notice(std::string_view text) {
  write_all(STDERR_FILENO, cat("sandlock: ", escape(text), '\n'));
}

Fleet::Fleet(const Policy& ceiling, const std::string& helper, std::uint16_t port)
    : ceiling_(ceiling),
      homes_(ceiling_),
      helper_(safe_helper(helper, ceiling_, homes_)),
      port_(port) {
  try {
    rehearse();
  } catch (const std::exception& refusal) {
    if (homes_.exposed()) {
      throw PolicyError(cat("the policy grants every place that could hold the homes, and they",
                            " cannot be hidden (", refusal.what(),
                            "); set TMPDIR to a folder outside the grants"));
    }
    own_view_ = false;
    rehearse();
    notice(cat("a sandbox's home is a folder in ", homes_.path(), ", not ", kHome,
               ", and it has no private /tmp: ", refusal.what()));
  }
}

void Fleet::rehearse() const {
  const auto guest =
      start({.id = new_id(), .policy = ceiling_.workdir ? dry_run_policy(ceiling_) : ceiling_});
  const auto list = [&](const std::string& path) {
    const auto helper = guest->file_helper("ListDir", {-1, 0, 0});
    helper->send(Object().text("path", path).str());
    helper->answer();
  };
  list("~");
  const std::string neighbour = join_path(homes_.path(), "neighbour");
  if (!make_folders(neighbour, S_IRWXU)) fail("create a folder beside the homes");
  try {
    list(neighbour);
    throw PolicyError("a sandbox can read the homes of the others");
  } catch (const Failure&) {
    remove_tree(neighbour);
  }
  for (const std::string& warning : guest->sandbox().warnings()) notice(warning);
  remove_tree(guest->plan().host_home);
}

std::shared_ptr<Guest> Fleet::start(GuestPlan plan) const {
  Policy& policy = plan.policy;
  name_paths_inside(policy);
  plan.host_home = join_path(homes_.path(), plan.id);
  plan.places.home = own_view_ ? kHome : plan.host_home;
  plan.places.start = policy.cwd.value_or(plan.places.home);
  plan.helper = helper_;
  if (own_view_) {
    policy.isolate = true;
    policy.fs_mount.push_back(cat(kHome, ':', plan.host_home));
  } else {
    policy.fs_writable.push_back(plan.host_home);
  }
  if (policy.chroot) {
    plan.helper = kHelperInRoot;
    policy.fs_mount.push_back(cat(kHelperInRoot, ':', helper_, ":ro"));
  } else {
    policy.fs_readable.push_back(helper_);
  }
  policy.cwd = plan.places.start;
  policy.private_home = false;  // it has one already
  policy.clean_env = true;
  policy.env.insert(policy.env.begin(), {"HOME=" + plan.places.home, "USER=user", "LOGNAME=user",
                                         "E2B_SANDBOX=true", "E2B_SANDBOX_ID=" + plan.id});
  // As on E2B, a timeout or a kill does not wait.
  if (!policy.grace) policy.grace = std::chrono::milliseconds(0);
  close_port(policy, port_);
  return std::make_shared<Guest>(std::move(plan));
}

std::shared_ptr<Guest> Fleet::create(GuestPlan plan) {
  const std::string id = plan.id = new_id();
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) throw Failure(Code::Internal, "the server is stopping");
    if (guests_.size() >= kMostSandboxes) {
      throw Failure(Code::ResourceExhausted,
                    cat("a server has at most ", kMostSandboxes, " sandboxes; kill one first"));
    }
    guests_[id] = nullptr;
    plan.serial = ++created_;
  }
  try {
    auto guest = start(std::move(plan));
    const std::scoped_lock lock(mutex_);
    if (closed_) guest->request_end();
    std::thread([this, guest, id] {
      guest->live();
      if (const std::string trouble = guest->await_end(); !trouble.empty()) {
        notice(cat(id, ": ", trouble));
      }
      release(id);
    }).detach();
    return guests_[id] = std::move(guest);
  } catch (const std::exception&) {
    release(id);
    throw;
  }
}

void Fleet::release(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  guests_.erase(id);
  released_.notify_all();
}

std::shared_ptr<Guest> Fleet::find(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = guests_.find(id);
  const bool alive = found != guests_.end() && found->second && found->second->alive();
  return alive ? found->second : nullptr;
}

std::vector<std::shared_ptr<Guest>> Fleet::all() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Guest>> guests;
  for (const auto& [id, guest] : guests_) {
    if (guest && guest->alive()) guests.push_back(guest);
  }
  return guests;
}

void Fleet::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  for (const auto& [id, guest] : guests_) {
    if (guest) guest->request_end();
  }
  released_.wait(lock, [&] { return guests_.empty(); });
  homes_.remove();
}

}  // namespace sandlock::e2b
