// A sandbox as its clients know it, from its creation to its end. While it is paused, its processes
// stand still, or only a snapshot of its files is left.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "e2b/fleet/shelf.hpp"
#include "e2b/fleet/stillness.hpp"
#include "e2b/guest/guest.hpp"

namespace sandlock::e2b {

struct Resumption {
  std::chrono::seconds lifetime{};
  bool keeps_processes = true;
  Size size;  // a new one, for new processes
};

// The calls throw a Failure, or what the library does.
class Lease {
 public:
  // As of one moment.
  struct Standing {
    Order order;
    bool is_paused = false;
    Time ends_at;                    // or when it was paused
    std::optional<Time> expires_at;  // while it is paused
    std::int64_t cores = 0;
    std::optional<std::uint64_t> memory_bytes;
    std::optional<std::uint64_t> disk_bytes;
    bool has_network = false;
  };

  // Starts a new one.
  Lease(const Planner& planner, Shelf& shelf, Identity its_identity, Template source, Order order,
        std::chrono::seconds lifetime);
  // One that an earlier server has paused.
  Lease(const Planner& planner, Shelf& shelf, PausedSandbox paused, Fd record_lock);

  const Identity identity;
  const std::shared_ptr<History> history = std::make_shared<History>();
  std::int64_t serial = 0;  // its place in the list; set before anyone else sees it

  [[nodiscard]] Standing standing() const;
  // False from the moment that it begins to end.
  [[nodiscard]] bool exists() const;
  // Null unless it runs.
  [[nodiscard]] std::shared_ptr<Guest> running() const;
  // The same, after resuming one that has asked for that. Never null.
  std::shared_ptr<Guest> for_traffic();

  void set_lifetime(std::chrono::seconds from_now, bool only_longer = false);
  void set_retention(Retention retention);
  void set_egress(const Egress& egress);
  // Both are false if it was so already.
  bool pause(bool keeps_processes);
  bool resume(const Resumption& how);
  // What a sandbox with its present files is made from. The caller has a Pin.
  Template snapshot();

  // Pauses it or ends it when its time is up, and returns once it is gone.
  void live();
  void request_end();
  // For the server's own end: a paused one stays on the shelf.
  void request_leave();
  // Returns once `live` has finished. Gives what went wrong, if anything did.
  std::string await_end();

 private:
  enum class Wish : std::uint8_t { Stay, Leave, End };

  [[noreturn]] static void refuse_without_layer(std::string_view what);

  // All of these need `changing_`.
  void start(const Template& source, const Order& order);
  void adopt_figures(const GuestPlan& plan);
  void start_from_shelf(const Size& size);
  void drop_processes();
  void shelve();
  void begin_pause(bool keeps_processes);
  void store_files();
  bool keep_still();
  void require_present() const;
  bool goes_on();
  std::string finish();

  void begin_run(std::chrono::seconds lifetime);
  void wish(Wish wanted);
  [[nodiscard]] bool is_due() const;

  const Planner& planner_;
  Shelf& shelf_;
  Bell changed_;
  Bell gone_;

  std::mutex changing_;  // held through each slow change of state
  Template source_;      // while it is paused with a layer, that of its files
  bool has_layer_ = false;
  bool stands_on_shelf_ = false;  // so its end may free a snapshot
  Fd record_lock_;                // held while its present files are on the shelf
  Stillness stillness_;

  mutable std::mutex mutex_;  // a change to what follows needs both
  std::shared_ptr<Guest> guest_;
  Standing standing_;
  bool resumes_on_traffic_ = false;
  std::chrono::seconds lifetime_{};
  Deadline deadline_ = kNever;
  // These need only `mutex_`.
  Wish wish_ = Wish::Stay;
  std::string trouble_;
};

}  // namespace sandlock::e2b
