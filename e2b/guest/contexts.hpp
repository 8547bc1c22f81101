// The contexts of `run_code`. Each has a Jupyter kernel inside the sandbox, behind
// kernel_bridge.py.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "e2b/guest/helper.hpp"
#include "e2b/plan/planner.hpp"

namespace sandlock::e2b {

// The text of kernel_bridge.py.
std::string_view kernel_bridge();

class Context {
 public:
  Context(const Sandbox& sandbox, const GuestPlan& plan, std::string its_language,
          std::string its_cwd);

  // Starts one if there is none. Throws a Failure that says what the sandbox lacks, or Hangup if
  // `client` fires first.
  std::shared_ptr<Helper> kernel(pollfd client);
  // Ends the kernel, in mid-cell too. With `only`, not a later one.
  void reset(const Helper* only = nullptr);
  void close();

  const std::string id;
  const std::string language;
  const std::string cwd;
  std::timed_mutex turn;  // held while a cell runs

 private:
  [[nodiscard]] std::shared_ptr<Helper> start() const;
  void await_start(Helper& bridge, pollfd client);

  const Sandbox& sandbox_;
  const GuestPlan& plan_;
  std::timed_mutex starting_;
  std::mutex mutex_;  // never held while the sandbox is waited for
  std::shared_ptr<Helper> kernel_;
  bool is_up_ = false;
  bool is_closed_ = false;
};

// The calls throw a Failure. A language may be empty, for Python.
class Contexts {
 public:
  Contexts(const Sandbox& sandbox, const GuestPlan& plan) : sandbox_(sandbox), plan_(plan) {}

  // The one that serves requests which name none.
  std::shared_ptr<Context> usual(const std::string& language);
  std::shared_ptr<Context> create(const std::string& language, const std::string& cwd,
                                  pollfd client);
  std::shared_ptr<Context> find(const std::string& id);
  void remove(const std::string& id);
  std::vector<std::shared_ptr<Context>> all();

 private:
  struct Entry {
    std::shared_ptr<Context> context;
    bool is_usual = false;
  };

  std::shared_ptr<Context> add(const std::string& language, const std::string& cwd, bool is_usual);

  const Sandbox& sandbox_;
  const GuestPlan& plan_;
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace sandlock::e2b
