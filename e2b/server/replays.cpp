#include "e2b/server/replays.hpp"

#include "e2b/http/secrets.hpp"
#include "e2b/wire/failure.hpp"

namespace sandlock::e2b {
namespace {

constexpr size_t kMostReplays = 4096;

}  // namespace

std::string Replays::once(const std::string& key, const std::string& request,
                          const std::function<std::string()>& make) {
  if (key.empty()) return make();
  const std::string name = sha256(key);
  std::promise<std::string> promise;
  const Entry ours{sha256(request), promise.get_future().share()};
  std::unique_lock lock(mutex_);
  if (const auto [found, is_new] = entries_.try_emplace(name, ours); !is_new) {
    const Entry first = found->second;
    lock.unlock();
    if (first.request == ours.request) return first.answer.get();
    throw Failure(Code::AlreadyExists, "that Idempotency-Key was used for another request");
  }
  lock.unlock();
  try {
    promise.set_value(make());
  } catch (const std::exception&) {
    promise.set_exception(std::current_exception());
    lock.lock();
    entries_.erase(name);
    throw;
  }
  lock.lock();
  order_.push_back(name);
  if (order_.size() > kMostReplays) {
    entries_.erase(order_.front());
    order_.pop_front();
  }
  return ours.answer.get();
}

}  // namespace sandlock::e2b
