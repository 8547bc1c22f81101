// --as-project: the guards that a project's own files call for, and the look at them afterwards.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "project/obeyed.hpp"
#include "project/vacancies.hpp"
#include "sandlock/outcome.hpp"
#include "view/brokered.hpp"
#include "view/guards.hpp"

namespace sandlock::project {

// Whether the folder holds no secret and nothing that the host obeys, and lies in no repository.
bool has_nothing_to_guard(const std::string& folder);

class Project {
 public:
  // The project in the current folder. Throws PolicyError if its files are too large to check.
  Project(view::Draft& draft, view::Guards& guards);

  [[nodiscard]] const std::string& folder() const { return folder_; }
  // The git configs that only we protect, so that harmless changes may be let through.
  [[nodiscard]] const std::vector<std::string>& open_configs() const { return open_configs_; }
  // For names that appear during the run; see view::Brokered. It holds nothing of this object's.
  [[nodiscard]] std::function<std::optional<view::MarkedName>(const std::string&)> marked_names()
      const;
  Vacancies& vacancies() { return vacancies_; }

  // Once the workload is gone: what it left for the host to obey, for people. `pending` are the
  // changes that wait in a workspace.
  std::vector<std::string> review(std::span<const Change> pending);

 private:
  void hide_secrets(const Survey& found, const Obeyed& obeyed, view::Draft& draft,
                    view::Guards& guards) const;
  void protect(const Obeyed& obeyed, view::Draft& draft, view::Guards& guards);
  void note_vacancy(const view::Place& place, const view::Draft& draft, view::Guards& guards);

  [[nodiscard]] std::set<std::string> find_obeyed_in(std::span<const Change> pending) const;

  std::string folder_;
  std::string workdir_;         // on the host; empty if there is none
  std::set<std::string> tops_;  // where the survey starts
  std::vector<std::string> open_configs_;
  Vacancies vacancies_;
  std::map<std::string, std::string> first_dangers_;
  std::set<std::string> first_closed_;
  std::set<std::string> first_names_;  // they have been judged one by one
  std::vector<std::string> writable_;  // the host's folders
  view::Exceptions exceptions_;
};

}  // namespace sandlock::project
