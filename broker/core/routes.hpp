// Which function handles which call, and on which thread.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <unordered_map>

#include "broker/core/call.hpp"

namespace sandlock::broker {

class Routes {
 public:
  using Handler = std::function<Verdict(const Call&)>;

  // Names that this architecture lacks are passed over.
  void add(std::string_view names, const Handler& handler);
  // For one request of ioctl or fcntl.
  void add(std::string_view name, std::uint32_t request, Handler handler);
  // Null if there is none.
  [[nodiscard]] const Handler* find(const Call& call) const;

 private:
  std::unordered_map<std::uint64_t, Handler> handlers_;
};

// Answers with what `handler` returns or throws.
void answer_with(const Call& call, const Routes::Handler& handler);
// Runs `work` on a thread of its own and answers with its result, so that a call that blocks
// stalls no other.
Verdict answer_later(const Call& call, Routes::Handler work);
// Until all such threads are done.
void await_later_answers();
int count_later_answers();

}  // namespace sandlock::broker
