// All the sandboxes of one server.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "e2b/fleet/catalog.hpp"
#include "e2b/fleet/lease.hpp"

namespace sandlock::e2b {

// The SDKs put an id into host names, after a dash.
std::string new_sandbox_id();
bool is_sandbox_id(std::string_view text);

class Fleet {
 public:
  // Takes over the paused sandboxes that no other server has.
  Fleet(const Planner& planner, Shelf& shelf, const Catalog& catalog);

  [[nodiscard]] const Planner& planner() const { return planner_; }
  [[nodiscard]] Shelf& shelf() const { return shelf_; }
  [[nodiscard]] const Catalog& catalog() const { return catalog_; }

  // The caller has a Pin, if the template may be a client's snapshot.
  std::shared_ptr<Lease> create(const Template& source, const Order& order,
                                std::chrono::seconds lifetime);
  // Only those that exist.
  std::shared_ptr<Lease> find(const std::string& id);
  std::vector<std::shared_ptr<Lease>> all();
  // The one that has this as either of its tokens.
  std::shared_ptr<Lease> find_by_token(const std::string& token);
  // Ends every sandbox, or leaves it on the shelf. No other can be made afterwards.
  void close();

 private:
  void admit(const std::shared_ptr<Lease>& lease);
  void release(const std::string& id);

  const Planner& planner_;
  Shelf& shelf_;
  const Catalog& catalog_;

  std::mutex mutex_;
  std::condition_variable released_;
  std::map<std::string, std::shared_ptr<Lease>> leases_;  // null while it is being made
  std::map<std::string, std::string> ids_;                // by the digests of their tokens
  std::int64_t created_ = 0;
  bool closed_ = false;
};

}  // namespace sandlock::e2b
