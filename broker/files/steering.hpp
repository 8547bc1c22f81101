// For the calls that nobody can make on another's behalf, such as chdir and exec: the caller makes
// them itself, with arguments of ours and under our eyes.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "broker/files/tracee.hpp"

namespace sandlock::broker {

class Steering {
 public:
  struct Order {
    long number = 0;
    // Lays out, for the address that it will have, the memory that the call needs, and changes
    // the arguments to match. Its size must not depend on the address. Null if it needs none.
    std::function<std::string(std::uint64_t, Tracee::Arguments&)> lay_out;
    // Whether the program that an exec has loaded into a process may run. Null if any may.
    std::function<bool(pid_t)> may_run;
  };

  Steering();

  // Whether this is a call that we have had the caller make.
  [[nodiscard]] bool is_ours(const Call& call) const;
  // Whether some process may hold a program that has not been passed yet.
  [[nodiscard]] bool is_checking() const { return checking_.use_count() > 1; }
  Verdict steer(const Call& call, Order order);
  // The same call, with another path in one argument.
  Verdict steer_to(const Call& call, size_t argument, const std::string& path);

 private:
  // Memory that we have mapped in a caller. It is kept for the next time, since an exec from vfork
  // leaves it in the parent.
  struct Scratch {
    std::uint64_t address = 0;
    size_t size = 0;
  };

  Verdict carry_out(const Call& call, const Order& order);
  Scratch borrow_scratch(const Call& call, size_t size);
  void put_back(const Scratch& scratch);
  void set_steered(pid_t thread, std::optional<long> number);

  std::shared_ptr<const int> checking_ = std::make_shared<const int>();  // each check holds it
  std::string stamp_;  // at the start of each scratch
  mutable std::mutex mutex_;
  std::map<pid_t, long> steered_;
  std::list<Scratch> scratches_;  // those that are not in use, the latest first
};

}  // namespace sandlock::broker
