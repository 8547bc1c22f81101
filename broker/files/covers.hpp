// Which guard lies on a file, now.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <tuple>

#include "broker/core/context.hpp"
#include "broker/files/found.hpp"

namespace sandlock::broker {

// Paths are as in Found. Safe from any thread.
class Covers {
 public:
  using Cover = rules::Cover;

  // Before the first command.
  explicit Covers(const Context& context);

  [[nodiscard]] Cover on(const Found& found) const;
  [[nodiscard]] Cover on(const std::string& path) const;
  // Whether it lies in a hidden folder, and so seems not to exist.
  [[nodiscard]] bool is_absent(const Found& found) const;
  [[nodiscard]] bool is_pinned(const std::string& path) const;
  // Whether a link here would lead a guarded name somewhere else.
  [[nodiscard]] bool is_on_the_way(const std::string& path) const;
  // The first guarded path that the folder holds, or would hold if it were at `to`. One that cannot
  // be searched in full counts as guarded itself.
  [[nodiscard]] std::optional<std::string> find_in_folder(const Found& folder,
                                                          const std::string& to) const;

  // Whether a project's marked names count in this folder.
  [[nodiscard]] bool marks_names_in(const std::string& folder) const;
  [[nodiscard]] bool is_private(const std::string& path) const {
    return brokered_.guards.is_own(path);
  }

  // The sandbox has just made this entry, so a project's marked names do not apply to it.
  void note_made(const Found& entry);

 private:
  using Birth = std::tuple<dev_t, ino_t, std::int64_t, std::uint32_t>;
  class Search;

  static std::optional<Birth> birth_of(int folder, const std::string& path);
  [[nodiscard]] Cover by_rule(const std::string& path) const;
  [[nodiscard]] Cover by_mark(const std::string& path) const;
  [[nodiscard]] bool ignores_case(std::string path) const;
  // Asks the guards, and where the file system ignores case, asks again in lower case.
  template <class Ask>
  [[nodiscard]] auto ask(const std::string& path, const Ask& question) const;

  const Context& context_;
  const view::Brokered& brokered_;
  rules::NamedGuards folded_;
  std::map<FileId, std::string>
      linked_;  // guarded files that have other names, and the host's path
  mutable std::mutex mutex_;
  std::set<Birth> made_;
};

}  // namespace sandlock::broker
