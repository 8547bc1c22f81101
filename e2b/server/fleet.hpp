// All the sandboxes of one server.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "e2b/server/guest.hpp"
#include "e2b/server/homes.hpp"

namespace sandlock::e2b {

// One line on stderr.
void notice(std::string_view text);

class Fleet {
 public:
  // Tries the policy on one sandbox, so that what cannot work is refused at the start.
  Fleet(const Policy& ceiling, const std::string& helper, std::uint16_t port);

  [[nodiscard]] const Policy& ceiling() const { return ceiling_; }

  // `plan` has a policy within the ceiling; its id and its places are filled in here.
  std::shared_ptr<Guest> create(GuestPlan plan);
  // Only those that are alive.
  std::shared_ptr<Guest> find(const std::string& id);
  std::vector<std::shared_ptr<Guest>> all();
  // Ends every sandbox and removes the homes. No other can be made afterwards.
  void close();

 private:
  [[nodiscard]] std::shared_ptr<Guest> start(GuestPlan plan) const;
  void rehearse() const;
  void release(const std::string& id);

  Policy ceiling_;
  Homes homes_;
  std::string helper_;
  std::uint16_t port_;
  bool own_view_ = true;  // namespaces work here

  std::mutex mutex_;
  std::condition_variable released_;
  std::map<std::string, std::shared_ptr<Guest>> guests_;  // null while it is being made
  std::int64_t created_ = 0;
  bool closed_ = false;
};

}  // namespace sandlock::e2b
