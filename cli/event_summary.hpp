// From events to a few lines that tell a person what a run did.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <string_view>

namespace sandlock::cli {

// One for each run in the input, which may hold many, one after another or side by side.
class EventSummary {
 public:
  // A line that is no event is counted. Throws SandboxError for one of a later format.
  void add(std::string_view line);
  [[nodiscard]] std::string text() const;

 private:
  struct Run {
    std::string name;
    std::string began;
    std::string end;
    bool is_complete = true;
    bool is_late = false;
    std::uint64_t lost = 0;
    std::map<size_t, std::map<std::string, std::uint64_t>> sections;  // each item, and how often
  };

  static std::string describe(const Run& run);

  std::list<Run> runs_;
  std::map<std::string, Run*> latest_;
  std::uint64_t unreadable_ = 0;
};

}  // namespace sandlock::cli
