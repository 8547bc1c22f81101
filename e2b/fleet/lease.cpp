// Its start, its clock and its end. lease_pausing.cpp has the rest of the class.
#include "e2b/fleet/lease.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "e2b/plan/narrowing.hpp"
#include "e2b/wire/notice.hpp"

namespace sandlock::e2b {
namespace {

// As on E2B, traffic buys at least this long.
constexpr std::chrono::seconds kLeastAfterTraffic{300};

}  // namespace

Lease::Lease(const Planner& planner, Shelf& shelf, Identity its_identity, Template source,
             Order order, std::chrono::seconds lifetime)
    : identity(std::move(its_identity)),
      planner_(planner),
      shelf_(shelf),
      source_(std::move(source)),
      stands_on_shelf_(shelf.owns(source_.snapshot)),
      standing_{.order = std::move(order)} {
  start(source_, standing_.order);
  if (standing_.order.auto_pause && !standing_.order.auto_pause_keeps_processes && !has_layer_) {
    guest_->abandon();
    refuse_without_layer("a pause that keeps only files");
  }
  begin_run(lifetime);
  standing_.ends_at = identity.started_at + lifetime;
  history->log("the sandbox was created");
}

Lease::Lease(const Planner& planner, Shelf& shelf, PausedSandbox paused, Fd record_lock)
    : identity(std::move(paused.identity)),
      planner_(planner),
      shelf_(shelf),
      source_(std::move(paused.source)),
      stands_on_shelf_(true),
      record_lock_(std::move(record_lock)),
      standing_{.order = std::move(paused.order), .is_paused = true, .ends_at = paused.paused_at},
      resumes_on_traffic_(paused.resumes_on_traffic) {
  adopt_figures(planner_.plan(identity.id, source_, standing_.order));
  if (const Retention retention = standing_.order.retention) {
    standing_.expires_at = paused.paused_at + *retention;
  }
}

void Lease::adopt_figures(const GuestPlan& plan) {
  has_layer_ = plan.layout == Layout::Layer;
  const std::scoped_lock lock(mutex_);
  standing_.cores = std::ssize(usable_cores(plan.policy));
  standing_.memory_bytes = plan.policy.max_memory;
  standing_.disk_bytes = plan.policy.max_disk;
  standing_.has_network =
      plan.network ? has_network(plan.policy, *plan.network) : has_network(plan.policy);
}

void Lease::start(const Template& source, const Order& order) {
  std::shared_ptr<Guest> guest;
  try {
    guest = std::make_shared<Guest>(planner_.plan(identity.id, source, order), history);
  } catch (const PolicyError& error) {
    // The server's start has tried only its own policy with a layer.
    if (source.profile.empty() || source.image || source.snapshot) throw;
    guest =
        std::make_shared<Guest>(planner_.plan(identity.id, source, order, Layout::Home), history);
    notice(cat(identity.id, ": its root is no layer: ", error.what()));
  }
  if (!source.profile.empty()) {
    for (const std::string& warning : guest->sandbox().warnings()) {
      notice_once(warning, cat("template ", quote(source.profile), ": "));
    }
  }
  adopt_figures(guest->plan());
  const std::scoped_lock lock(mutex_);
  guest_ = std::move(guest);
}

Lease::Standing Lease::standing() const {
  const std::scoped_lock lock(mutex_);
  return standing_;
}

// Needs `mutex_`.
bool Lease::is_due() const {
  if (!standing_.is_paused) return Clock::now() >= deadline_;
  return standing_.expires_at && time_now() >= *standing_.expires_at;
}

bool Lease::exists() const {
  const std::scoped_lock lock(mutex_);
  if (wish_ != Wish::Stay) return false;
  if (standing_.is_paused) return !is_due();
  return guest_->alive() && (standing_.order.auto_pause || !is_due());
}

std::shared_ptr<Guest> Lease::running() const {
  const std::scoped_lock lock(mutex_);
  const bool runs = wish_ == Wish::Stay && !standing_.is_paused && !is_due() && guest_->alive();
  return runs ? guest_ : nullptr;
}

std::shared_ptr<Guest> Lease::for_traffic() {
  if (auto guest = running()) return guest;
  if (!exists()) throw sandbox_gone();
  std::unique_lock lock(mutex_);
  const bool wakes = standing_.is_paused ? resumes_on_traffic_ : standing_.order.auto_resume;
  const std::chrono::seconds lifetime = std::max(lifetime_, kLeastAfterTraffic);
  lock.unlock();
  if (wakes) resume({.lifetime = lifetime});
  if (auto guest = running()) return guest;
  throw Failure(Code::Gone,
                "The sandbox was not found running: it is paused; connect to resume it");
}

void Lease::begin_run(std::chrono::seconds lifetime) {
  const std::scoped_lock lock(mutex_);
  standing_.is_paused = false;
  standing_.expires_at.reset();
  lifetime_ = lifetime;
  deadline_ = Clock::now() + lifetime;
  standing_.ends_at = time_now() + lifetime;
  changed_.ring();
}

void Lease::require_present() const {
  if (!exists())
    throw Failure(Code::NotFound, cat("sandbox ", quote(identity.id), " was not found"));
}

void Lease::set_lifetime(std::chrono::seconds from_now, bool only_longer) {
  const std::scoped_lock changing(changing_);
  if (standing_.is_paused)
    throw Failure(Code::AlreadyExists, "the sandbox is paused; connect first");
  if (!only_longer || Clock::now() + from_now >= deadline_) begin_run(from_now);
}

void Lease::set_egress(const Egress& egress) {
  const std::scoped_lock changing(changing_);
  require_present();
  if (standing_.is_paused)
    throw Failure(Code::AlreadyExists, "the sandbox is paused; connect first");
  if (egress.headers != standing_.order.egress.headers) {
    unsupported("a change to 'rules'; repeat those that the sandbox was created with");
  }
  const Policy rules = planner_.plan_network(source_, egress);
  const Policy& whole = guest_->plan().policy;
  if (has_network(whole)) guest_->set_network(rules);
  history->log("the network was changed");
  const std::scoped_lock lock(mutex_);
  standing_.order.egress = egress;
  standing_.has_network = has_network(whole) && has_network(whole, rules);
}

void Lease::wish(Wish wanted) {
  const std::scoped_lock lock(mutex_);
  wish_ = std::max(wish_, wanted);
  changed_.ring();
}

void Lease::request_end() {
  wish(Wish::End);
}

void Lease::request_leave() {
  wish(Wish::Leave);
}

bool Lease::goes_on() {
  std::unique_lock lock(mutex_);
  const bool is_over = is_due();
  const Wish wanted = wish_;
  lock.unlock();
  if (guest_ && !guest_->alive()) {
    if (!record_lock_) return false;
    drop_processes();
  }
  if (!keep_still()) return false;
  if (!standing_.is_paused && standing_.order.auto_pause && wanted != Wish::End &&
      (is_over || wanted == Wish::Leave)) {
    try {
      begin_pause(standing_.order.auto_pause_keeps_processes);
    } catch (const std::exception& error) {
      notice(cat(identity.id, ": it is paused, but will not outlive the server: ", error.what()));
    }
    return wanted == Wish::Stay;
  }
  if (is_over) wish(Wish::End);
  return wanted == Wish::Stay && !is_over;
}

std::string Lease::finish() {
  std::unique_lock lock(mutex_);
  const bool stays_on_shelf = record_lock_ && wish_ == Wish::Leave;
  wish_ = Wish::End;
  lock.unlock();
  if (stays_on_shelf) {
    drop_processes();
    return "";
  }
  // --on-exit applies to its project all the same.
  try {
    if (!guest_ && planner_.has_project()) start_from_shelf({});
  } catch (const std::exception& error) {
    return cat("it stays paused for the next server, as it cannot be started: ", error.what());
  }
  shelf_.take_down(identity.id, record_lock_);
  const std::string trouble = guest_ ? guest_->end() : "";
  if (stands_on_shelf_) shelf_.tidy();
  return trouble;
}

void Lease::live() {
  std::unique_lock changing(changing_);
  std::string trouble;
  try {
    for (changed_.silence(); goes_on(); changed_.silence()) {
      const std::shared_ptr<Guest> guest = guest_;
      std::array<pollfd, 2> fds{
          {{guest ? guest->gone_fd() : -1, POLLIN, 0}, {changed_.fd(), POLLIN, 0}}};
      Deadline until = standing_.is_paused ? kNever : deadline_;
      if (standing_.expires_at) until = Clock::now() + (*standing_.expires_at - time_now());
      if (guest && standing_.is_paused) until = std::min(until, stillness_.next_look());
      changing.unlock();
      wait_for(fds, until);
      changing.lock();
    }
    trouble = finish();
  } catch (const std::exception& error) {
    trouble = error.what();
  }
  const std::scoped_lock lock(mutex_);
  wish_ = Wish::End;
  trouble_ = std::move(trouble);
  gone_.ring();
}

std::string Lease::await_end() {
  wait_for(gone_.fd(), POLLIN);
  const std::scoped_lock lock(mutex_);
  return trouble_;
}

}  // namespace sandlock::e2b
