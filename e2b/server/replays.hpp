// Idempotency-Key: a request that is sent again gets the first one's answer, and makes nothing.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <string>

namespace sandlock::e2b {

class Replays {
 public:
  // Calls `make`, unless an earlier call had this key and did not fail. An empty key is none.
  // Throws a Failure if that call's `request` was another.
  std::string once(const std::string& key, const std::string& request,
                   const std::function<std::string()>& make);

 private:
  struct Entry {
    std::string request;  // its digest
    std::shared_future<std::string> answer;
  };

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;  // by the key's digest
  std::deque<std::string> order_;         // of those that have succeeded
};

}  // namespace sandlock::e2b
