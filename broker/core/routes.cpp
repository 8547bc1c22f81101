#include "broker/core/routes.hpp"

#include <atomic>
#include <thread>

#include "base/text.hpp"
#include "confine/syscalls.hpp"

namespace sandlock::broker {
namespace {

std::atomic<int> blocked = 0;  // a supervisor has one broker

std::uint64_t route_key(int number, std::uint32_t request = 0) {
  return std::uint64_t{request} << 32U | static_cast<std::uint32_t>(number);
}

}  // namespace

void Routes::add(std::string_view names, const Handler& handler) {
  for (const std::string_view name : words(names)) add(name, 0, handler);
}

void Routes::add(std::string_view name, std::uint32_t request, Handler handler) {
  if (const int number = confine::syscall_number(name); number >= 0) {
    handlers_[route_key(number, request)] = std::move(handler);
  }
}

const Routes::Handler* Routes::find(const Call& call) const {
  auto found = handlers_.find(route_key(call.number()));
  if (found == handlers_.end())
    found = handlers_.find(route_key(call.number(), call.int_argument(1)));
  return found == handlers_.end() ? nullptr : &found->second;
}

Verdict answer_later(const Call& call, Routes::Handler work) {
  constexpr int kMostBlocked = 1024;
  if (blocked >= kMostBlocked) return Verdict::error(ENOBUFS);
  ++blocked;
  try {
    std::thread([call, work = std::move(work)]() mutable {
      answer_with(call, std::exchange(work, nullptr));
      --blocked;
    }).detach();
  } catch (...) {
    --blocked;
    throw;
  }
  return Verdict::answered();
}

int count_later_answers() {
  return blocked;
}

void await_later_answers() {
  while (blocked > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void answer_with(const Call& call, const Routes::Handler& handler) {
  Verdict verdict;
  try {
    verdict = handler(call);
  } catch (const CallError& failure) {
    verdict = Verdict::error(failure.error);
  } catch (const std::exception&) {
    verdict = Verdict::error(ENOMEM);  // we have run out of something
  }
  call.answer(verdict);
}

}  // namespace sandlock::broker
