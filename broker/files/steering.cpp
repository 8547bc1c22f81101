#include "broker/files/steering.hpp"

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "broker/core/routes.hpp"

namespace sandlock::broker {
namespace {

constexpr size_t kLeastScratch = 64U << 10U;
constexpr size_t kMostScratches = 16;
constexpr size_t kStampSize = 16;

Tracee::Arguments arguments_of(const Call& call) {
  Tracee::Arguments arguments{};
  for (size_t at = 0; at < arguments.size(); ++at) arguments.at(at) = call.argument(at);
  return arguments;
}

}  // namespace

Steering::Steering() : stamp_(kStampSize, '\0') {
  check(getrandom(stamp_.data(), stamp_.size(), 0), "get random bytes");
}

bool Steering::is_ours(const Call& call) const {
  const std::lock_guard lock(mutex_);
  const auto found = steered_.find(call.thread());
  return found != steered_.end() && found->second == call.number();
}

void Steering::set_steered(pid_t thread, std::optional<long> number) {
  const std::lock_guard lock(mutex_);
  if (number) {
    steered_[thread] = *number;
  } else {
    steered_.erase(thread);
  }
}

Steering::Scratch Steering::borrow_scratch(const Call& call, size_t size) {
  const auto is_callers = [&](const Scratch& scratch) {
    try {
      return scratch.size >= size && call.read_bytes(scratch.address, kStampSize) == stamp_;
    } catch (const CallError&) {
      return false;
    }
  };
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(scratches_, is_callers);
  if (found == scratches_.end()) return {0, std::max(size, kLeastScratch)};
  const Scratch scratch = *found;
  scratches_.remove_if([&](const Scratch& one) { return one.address == scratch.address; });
  return scratch;
}

void Steering::put_back(const Scratch& scratch) {
  const std::lock_guard lock(mutex_);
  scratches_.push_front(scratch);
  if (scratches_.size() > kMostScratches) scratches_.pop_back();
}

Verdict Steering::carry_out(const Call& call, const Order& order) {
  if (!Tracee::seize(call)) {
    // A debugger in the sandbox has it. Anything else must not get past a check.
    const bool is_traced = to_number<pid_t>(proc_field(call.status(), "TracerPid")) > 0;
    return order.may_run && !is_traced ? Verdict::error(EPERM) : Verdict::proceed();
  }
  Tracee tracee(call);
  Tracee::Arguments arguments = arguments_of(call);
  Scratch scratch;
  if (order.lay_out) {
    scratch = borrow_scratch(call, kStampSize + order.lay_out(0, arguments).size());
    if (scratch.address == 0) {
      const auto mapped = tracee.run(SYS_mmap, {0, scratch.size, PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX, 0});
      if (!mapped || *mapped < 0) {
        tracee.release(-ENOMEM);
        return Verdict::answered();
      }
      scratch.address = *mapped;
    }
    tracee.write(scratch.address, stamp_ + order.lay_out(scratch.address + kStampSize, arguments));
  }

  std::optional<std::int64_t> result;
  set_steered(call.thread(), order.number);
  try {
    result = tracee.run(order.number, arguments);
  } catch (const CallError&) {
    set_steered(call.thread(), std::nullopt);
    throw;
  }
  set_steered(call.thread(), std::nullopt);
  if (order.lay_out) put_back(scratch);
  if (result || !order.may_run || order.may_run(tracee.pid())) tracee.release(result);
  return Verdict::answered();
}

Verdict Steering::steer(const Call& call, Order order) {
  const auto held = order.may_run ? checking_ : nullptr;
  return answer_later(call, [this, held, order = std::move(order)](const Call& later) {
    return carry_out(later, order);
  });
}

Verdict Steering::steer_to(const Call& call, size_t argument, const std::string& path) {
  return steer(call, {call.number(), [=](std::uint64_t address, Tracee::Arguments& arguments) {
                        arguments.at(argument) = address;
                        return path + '\0';
                      }});
}

}  // namespace sandlock::broker
