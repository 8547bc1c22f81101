// Pausing and resuming a lease, and the snapshots of its files.
#include "base/text.hpp"
#include "e2b/fleet/lease.hpp"
#include "e2b/wire/notice.hpp"
#include "workspace/workspace.hpp"

namespace sandlock::e2b {

void Lease::refuse_without_layer(std::string_view what) {
  unsupported(cat(what, " for a sandbox whose root is no layer; the server said why at its start"));
}

void Lease::shelve() {
  shelf_.put({identity, source_, standing_.order, standing_.ends_at, resumes_on_traffic_},
             record_lock_);
}

void Lease::set_retention(Retention retention) {
  const std::scoped_lock changing(changing_);
  require_present();
  {
    const std::scoped_lock lock(mutex_);
    standing_.order.retention = retention;
    standing_.expires_at.reset();
    if (standing_.is_paused && retention) standing_.expires_at = standing_.ends_at + *retention;
    changed_.ring();
  }
  if (record_lock_) shelve();
}

void Lease::drop_processes() {
  if (!guest_) return;
  if (const std::string trouble = guest_->abandon(); !trouble.empty()) {
    notice(cat(identity.id, ": ", trouble));
  }
  const std::scoped_lock lock(mutex_);
  guest_.reset();
  changed_.ring();
}

// If this throws, it is paused, and its files last only as long as its processes.
void Lease::begin_pause(bool keeps_processes) {
  {
    const std::scoped_lock lock(mutex_);
    standing_.is_paused = true;
    standing_.ends_at = time_now();
    if (const Retention retention = standing_.order.retention) {
      standing_.expires_at = standing_.ends_at + *retention;
    }
    resumes_on_traffic_ = standing_.order.auto_resume && keeps_processes;
    changed_.ring();
  }
  stillness_ = {};
  guest_->sandbox().pause();
  history->log("the sandbox was paused");
  if (!has_layer_) return;
  store_files();
  if (!keeps_processes) drop_processes();
}

void Lease::store_files() {
  const Shelf::Pin pin(shelf_);
  stands_on_shelf_ = true;
  source_.snapshot = guest_->sandbox().snapshot(shelf_.new_snapshot_name());
  try {
    shelve();
  } catch (const std::exception&) {
    shelf_.take_down(identity.id, record_lock_);
    throw;
  }
}

// False if nothing of it can be kept.
bool Lease::keep_still() try {
  if (!guest_ || !standing_.is_paused || !stillness_.is_broken(*guest_)) return true;
  notice(cat(identity.id, ": its processes ran on while it was paused, so they are ended"));
  if (!has_layer_) return false;
  store_files();
  drop_processes();
  shelf_.tidy();
  return true;
} catch (const std::exception& error) {
  notice(cat(identity.id, ": ", error.what()));
  if (record_lock_) drop_processes();
  return static_cast<bool>(record_lock_);
}

bool Lease::pause(bool keeps_processes) {
  const std::scoped_lock changing(changing_);
  require_present();
  if (standing_.is_paused) return false;
  if (!keeps_processes && !has_layer_) refuse_without_layer("a pause that keeps only files");
  try {
    begin_pause(keeps_processes);
  } catch (const std::exception&) {
    begin_run(std::chrono::ceil<std::chrono::seconds>(deadline_ - Clock::now()));
    guest_->sandbox().resume();
    throw;
  }
  return true;
}

void Lease::start_from_shelf(const Size& size) {
  Order order = standing_.order;
  if (size.mebibytes) order.size.mebibytes = size.mebibytes;
  if (size.cores) order.size.cores = size.cores;
  // A size that is refused must not cost it its processes.
  if (guest_) static_cast<void>(planner_.plan(identity.id, source_, order));
  drop_processes();
  // The server's --on-error may have kept what a killed server left. The snapshot has it too.
  if (workspace::Workspace::is_kept(identity.id)) discard_workspace(identity.id);
  start(source_, order);
  const std::scoped_lock lock(mutex_);
  standing_.order.size = order.size;
}

bool Lease::resume(const Resumption& how) {
  const std::scoped_lock changing(changing_);
  require_present();
  const bool is_resized = how.size.mebibytes || how.size.cores;
  const bool has_processes = guest_ && guest_->alive();
  const bool restarts = standing_.is_paused && (!has_processes || !how.keeps_processes);
  if (is_resized && !restarts) {
    unsupported(
        "a change of cores or memory for running processes; pause it, and resume by 'reboot'");
  }
  if (!standing_.is_paused) {
    if (Clock::now() + how.lifetime >= deadline_) begin_run(how.lifetime);
    return false;
  }
  if (restarts && !has_layer_) refuse_without_layer("a 'reboot'");
  if (restarts && !record_lock_) store_files();  // the pause has failed to
  if (restarts) {
    start_from_shelf(how.size);
  } else {
    guest_->sandbox().resume();
  }
  const bool was_shelved = static_cast<bool>(record_lock_);
  shelf_.take_down(identity.id, record_lock_);
  begin_run(how.lifetime);
  history->log(restarts ? "the sandbox was resumed from its files" : "the sandbox was resumed");
  if (was_shelved) shelf_.tidy();
  return true;
}

Template Lease::snapshot() {
  const std::scoped_lock changing(changing_);
  require_present();
  if (!has_layer_) refuse_without_layer("a snapshot or a fork");
  if (record_lock_) return source_;
  Template made{.profile = source_.profile,
                .snapshot = guest_->sandbox().snapshot(shelf_.new_snapshot_name())};
  history->log("a snapshot was taken");
  return made;
}

}  // namespace sandlock::e2b
