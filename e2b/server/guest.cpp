#include "e2b/server/guest.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "e2b/server/secrets.hpp"

namespace sandlock::e2b {
namespace {

// For a client that connects late.
constexpr std::chrono::minutes kResultLifetime{5};
constexpr size_t kMostResults = 32;
constexpr size_t kMostWatchers = 64;
constexpr std::ptrdiff_t kMostRunning = 256;

Sandbox start_with_home(const GuestPlan& plan) {
  check(mkdir(plan.host_home.c_str(), S_IRWXU), "create the sandbox's home");
  try {
    return Sandbox::start(plan.policy, plan.id);
  } catch (const std::exception&) {
    remove_tree(plan.host_home);
    throw;
  }
}

}  // namespace

Guest::Guest(GuestPlan plan)
    : plan_(std::move(plan)),
      token_(random_hex(32)),
      sandbox_(start_with_home(plan_)),
      ended_fd_(sandbox_.fd()),
      deadline_(Clock::now() + plan_.lifetime),
      ends_at_(started_at_ + plan_.lifetime) {}

Time Guest::ends_at() const {
  const std::scoped_lock lock(mutex_);
  return ends_at_;
}

bool Guest::alive() const {
  const std::scoped_lock lock(mutex_);
  return !ending_ && Clock::now() < deadline_ && sandbox_.poll() == nullptr;
}

void Guest::rethrow() const {
  // Its commands die a moment before the sandbox's end is known.
  wait_for(ended_fd_, POLLIN, Clock::now() + std::chrono::milliseconds(100));
  if (!alive()) throw sandbox_gone();
  throw;
}

void Guest::set_lifetime(std::chrono::seconds from_now, bool only_longer) {
  const std::scoped_lock lock(mutex_);
  const Deadline deadline = Clock::now() + from_now;
  if (only_longer && deadline < deadline_) return;
  deadline_ = deadline;
  ends_at_ = time_now() + from_now;
  changed_.ring();
}

void Guest::request_end() {
  const std::scoped_lock lock(mutex_);
  ending_ = true;
  changed_.ring();
}

void Guest::await_deadline() {
  std::array<pollfd, 2> fds{{{ended_fd_, POLLIN, 0}, {changed_.fd(), POLLIN, 0}}};
  for (std::unique_lock lock(mutex_); !ending_; lock.lock()) {
    changed_.silence();
    const Deadline deadline = deadline_;
    ending_ = Clock::now() >= deadline || sandbox_.poll() != nullptr;
    if (ending_) return;
    lock.unlock();
    wait_for(fds, deadline);
  }
}

void Guest::live() {
  std::string trouble;
  try {
    await_deadline();
    const ExitReason reason = sandbox_.close().reason;
    if (reason == ExitReason::Disk) trouble = "its workspace went over --max-disk";
  } catch (const std::exception& error) {
    trouble = error.what();
  }
  if (!remove_tree(plan_.host_home)) trouble = "cannot remove the home " + quote(plan_.host_home);
  const std::scoped_lock lock(mutex_);
  trouble_ = std::move(trouble);
  gone_.ring();
}

std::string Guest::await_end() {
  wait_for(gone_.fd(), POLLIN);
  const std::scoped_lock lock(mutex_);
  return trouble_;
}

void Guest::forget_old_jobs() {
  const Deadline oldest = Clock::now() - kResultLifetime;
  std::vector<Deadline> ends;
  for (const auto& job : jobs_) {
    if (job->ended_at() != kNever) ends.push_back(job->ended_at());
  }
  std::ranges::sort(ends, std::greater());
  const Deadline cut = ends.size() > kMostResults ? std::max(oldest, ends[kMostResults]) : oldest;
  std::erase_if(jobs_, [&](const auto& job) { return job->ended_at() <= cut; });
}

void Guest::require_room_for_job() {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(jobs_, kNever, &Job::ended_at) < kMostRunning) return;
  throw Failure(Code::ResourceExhausted,
                cat("a sandbox runs at most ", kMostRunning, " commands at once; end one first"));
}

void Guest::add_job(std::shared_ptr<Job> job) {
  const std::scoped_lock lock(mutex_);
  forget_old_jobs();
  jobs_.push_back(std::move(job));
}

std::vector<std::shared_ptr<Job>> Guest::jobs() {
  const std::scoped_lock lock(mutex_);
  forget_old_jobs();
  return {jobs_.rbegin(), jobs_.rend()};
}

std::unique_ptr<FileHelper> Guest::file_helper(const std::string& method, pollfd client) const {
  auto helper = std::make_unique<FileHelper>(sandbox_, plan_.helper, plan_.places, method);
  helper->serve(client);
  return helper;
}

std::string Guest::add_watcher(std::unique_ptr<FileHelper> helper) {
  const auto watcher = std::make_shared<Watcher>();
  watcher->helper = std::move(helper);
  std::string id = random_hex(8);
  const std::scoped_lock lock(mutex_);
  if (watchers_.size() >= kMostWatchers) {
    throw Failure(Code::ResourceExhausted,
                  cat("a sandbox has at most ", kMostWatchers, " watchers; stop one first"));
  }
  watchers_.emplace(id, watcher);
  return id;
}

std::shared_ptr<Watcher> Guest::watcher(const std::string& id, bool remove) {
  const std::scoped_lock lock(mutex_);
  const auto found = watchers_.find(id);
  if (found == watchers_.end()) throw Failure(Code::NotFound, "there is no watcher " + quote(id));
  std::shared_ptr<Watcher> watcher = found->second;
  if (remove) watchers_.erase(found);
  return watcher;
}

}  // namespace sandlock::e2b
