#include "e2b/fleet/fleet.hpp"

#include <algorithm>
#include <thread>

#include "base/text.hpp"
#include "e2b/http/secrets.hpp"
#include "e2b/wire/notice.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kMostSandboxes = 1024;
constexpr std::string_view kIdPrefix = "e2b";
constexpr size_t kIdBytes = 8;
constexpr size_t kTokenBytes = 32;

}  // namespace

std::string new_sandbox_id() {
  return cat(kIdPrefix, random_hex(kIdBytes));
}

bool is_sandbox_id(std::string_view text) {
  return text.starts_with(kIdPrefix) && text.size() == kIdPrefix.size() + 2 * kIdBytes &&
         to_number<std::uint64_t>(text.substr(kIdPrefix.size()), 16);
}

Fleet::Fleet(const Planner& planner, Shelf& shelf, const Catalog& catalog)
    : planner_(planner), shelf_(shelf), catalog_(catalog) {
  for (auto& [paused, lock] : shelf_.adopt()) {
    const std::string id = paused.identity.id;
    try {
      admit(std::make_shared<Lease>(planner_, shelf_, std::move(paused), std::move(lock)));
    } catch (const std::exception& error) {
      notice(cat("the paused sandbox ", quote(id), " is left for another server: ", error.what()));
    }
  }
  shelf_.tidy();
}

void Fleet::admit(const std::shared_ptr<Lease>& lease) {
  const Identity& identity = lease->identity;
  const std::scoped_lock lock(mutex_);
  if (closed_) lease->request_end();
  lease->serial = ++created_;
  std::thread([this, lease] {
    lease->live();
    if (const std::string trouble = lease->await_end(); !trouble.empty()) {
      notice(cat(lease->identity.id, ": ", trouble));
    }
    release(lease->identity.id);
  }).detach();
  leases_[identity.id] = lease;
  ids_[sha256(identity.token)] = ids_[sha256(identity.traffic_token)] = identity.id;
}

std::shared_ptr<Lease> Fleet::create(const Template& source, const Order& order,
                                     std::chrono::seconds lifetime) {
  const std::string id = new_sandbox_id();
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) throw Failure(Code::Internal, "the server is stopping");
    if (leases_.size() >= kMostSandboxes) {
      throw Failure(Code::ResourceExhausted,
                    cat("a server has at most ", kMostSandboxes,
                        " sandboxes, paused ones included; kill one first"));
    }
    leases_[id] = nullptr;
  }
  try {
    Identity identity{id, random_hex(kTokenBytes), random_hex(kTokenBytes), time_now()};
    auto lease =
        std::make_shared<Lease>(planner_, shelf_, std::move(identity), source, order, lifetime);
    admit(lease);
    return lease;
  } catch (const std::exception&) {
    release(id);
    throw;
  }
}

void Fleet::release(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  leases_.erase(id);
  std::erase_if(ids_, [&](const auto& entry) { return entry.second == id; });
  released_.notify_all();
}

std::shared_ptr<Lease> Fleet::find(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = leases_.find(id);
  const bool exists = found != leases_.end() && found->second && found->second->exists();
  return exists ? found->second : nullptr;
}

std::shared_ptr<Lease> Fleet::find_by_token(const std::string& token) {
  std::unique_lock lock(mutex_);
  // By its digest, so that the time that this takes says nothing about a token.
  const auto found = ids_.find(sha256(token));
  const std::string id = found == ids_.end() ? "" : found->second;
  lock.unlock();
  return find(id);
}

std::vector<std::shared_ptr<Lease>> Fleet::all() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Lease>> leases;
  for (const auto& [id, lease] : leases_) {
    if (lease && lease->exists()) leases.push_back(lease);
  }
  return leases;
}

void Fleet::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  for (const auto& [id, lease] : leases_) {
    if (lease) lease->request_leave();
  }
  released_.wait(lock, [&] { return leases_.empty(); });
  shelf_.tidy();
}

}  // namespace sandlock::e2b
