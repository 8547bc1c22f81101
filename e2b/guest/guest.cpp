#include "e2b/guest/guest.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/text.hpp"
#include "client/site.hpp"
#include "e2b/http/secrets.hpp"
#include "e2b/wire/notice.hpp"

namespace sandlock::e2b {
namespace {

// For a client that connects late.
constexpr std::chrono::minutes kResultLifetime{5};
constexpr size_t kMostResults = 32;
constexpr size_t kMostWatchers = 64;
constexpr std::ptrdiff_t kMostRunning = 256;

Sandbox start_sandbox(const GuestPlan& plan) {
  Policy policy = plan.policy;
  // The supervisor reads each value once, and no sandbox can open our descriptors.
  std::vector<Fd> values;
  for (const auto& [name, value] : plan.header_values) {
    const Fd& file = values.emplace_back(make_memfd("header", value));
    policy.credentials.push_back(cat(name, "=file:/proc/", getpid(), "/fd/", file.get()));
  }
  if (plan.host_home.empty()) return Sandbox::start(policy, plan.id);
  check(mkdir(plan.host_home.c_str(), S_IRWXU), "create the sandbox's home");
  try {
    return Sandbox::start(policy, plan.id);
  } catch (const std::exception&) {
    remove_tree(plan.host_home);
    throw;
  }
}

}  // namespace

Guest::Guest(GuestPlan plan, std::shared_ptr<History> history)
    : plan_(std::move(plan)),
      history_(std::move(history)),
      sandbox_(start_sandbox(plan_)),
      ended_fd_(sandbox_.fd()),
      contexts_(sandbox_, plan_) {
  try {
    if (plan_.network) set_network(*plan_.network);
    if (plan_.lacks_user) call_helper("AddUser", {});
    if (!plan_.links.empty()) call_helper("AddLinks", Object().text_map("links", plan_.links));
  } catch (const std::exception&) {
    abandon();
    throw;
  }
}

bool Guest::alive() const {
  return !ending_ && sandbox_.poll() == nullptr;
}

void Guest::rethrow() const {
  // Its commands die a moment before the sandbox's end is known.
  wait_for(ended_fd_, POLLIN, Clock::now() + std::chrono::milliseconds(100));
  if (!alive()) throw sandbox_gone();
  throw;
}

std::string Guest::close(bool is_wanted) {
  ending_ = true;
  std::string trouble;
  try {
    const Outcome outcome = sandbox_.close(is_wanted);
    const std::vector<std::string> of_start = sandbox_.warnings();
    for (const std::string& warning : outcome.warnings) {
      if (is_wanted && std::ranges::count(of_start, warning) == 0)
        notice(cat(plan_.id, ": ", warning));
    }
    if (outcome.reason == ExitReason::Disk) trouble = "its workspace went over --max-disk";
    if (!is_wanted && !outcome.workspace.empty()) discard_workspace(outcome.workspace);
  } catch (const std::exception& error) {
    trouble = error.what();
  }
  if (!plan_.host_home.empty() && !remove_tree(plan_.host_home)) {
    trouble = "cannot remove the home " + quote(plan_.host_home);
  }
  return trouble;
}

std::string Guest::end() {
  return close(/*is_wanted=*/true);
}

std::string Guest::abandon() {
  return close(/*is_wanted=*/false);
}

void Guest::set_network(const Policy& rules) const {
  client::site_of(sandbox_).ask(protocol::request::SetNetwork{rules});
}

Fd Guest::dial(std::uint16_t port) const {
  protocol::Message reply = client::site_of(sandbox_).ask(protocol::request::Dial{port});
  return reply.fds.empty() ? Fd() : std::move(reply.fds.front());
}

Usage Guest::measure() const {
  const auto stats = client::site_of(sandbox_)
                         .ask(protocol::request::Stats{})
                         .expect<protocol::reply::Stats>()
                         .sandbox;
  const auto figure = [&](const char* name) { return stats->at(name).get<std::int64_t>(); };
  return {time_now(), figure("cpu_ms"), figure("wall_ms"), figure("memory_bytes"),
          figure("disk_bytes")};
}

std::vector<pid_t> Guest::pids() const {
  std::vector<pid_t> all;
  const auto description = protocol::Json::parse(sandbox_.inspect());
  for (const auto& group : description.at("process_groups")) {
    for (const auto& pid : group.at("pids")) all.push_back(pid.get<pid_t>());
  }
  return all;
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

std::shared_ptr<Job> Guest::add_job(const std::function<std::shared_ptr<Job>()>& start) {
  std::unique_lock lock(mutex_);
  if (starting_ + std::ranges::count(jobs_, kNever, &Job::ended_at) >= kMostRunning) {
    throw Failure(Code::ResourceExhausted,
                  cat("a sandbox runs at most ", kMostRunning, " commands at once; end one first"));
  }
  ++starting_;
  lock.unlock();
  std::shared_ptr<Job> job;
  try {
    job = start();
  } catch (const std::exception&) {
    lock.lock();
    --starting_;
    throw;
  }
  lock.lock();
  --starting_;
  forget_old_jobs();
  return jobs_.emplace_back(std::move(job));
}

std::vector<std::shared_ptr<Job>> Guest::jobs() {
  const std::scoped_lock lock(mutex_);
  forget_old_jobs();
  return {jobs_.rbegin(), jobs_.rend()};
}

std::unique_ptr<Helper> Guest::file_helper(const std::string& method, pollfd client) const {
  Command command{.argv = {plan_.helper, method, plan_.places.home, plan_.places.start},
                  .cwd = "/"};
  auto helper = std::make_unique<Helper>(sandbox_, std::move(command), "the file helper");
  helper->serve(client);
  return helper;
}

void Guest::call_helper(const std::string& method, const Object& request) const {
  const auto helper = file_helper(method, {-1, 0, 0});
  helper->send(request.str());
  helper->answer();
}

std::string Guest::add_watcher(std::unique_ptr<Helper> helper) {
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
