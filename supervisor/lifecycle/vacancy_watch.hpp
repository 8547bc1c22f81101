// Sets aside, while the sandbox runs, what it puts where git would look for orders.
#pragma once

#include "project/vacancies.hpp"
#include "supervisor/loop/loop.hpp"
#include "supervisor/loop/worker.hpp"

namespace sandlock::supervisor {

class VacancyWatch {
 public:
  // Only the worker touches the vacancies from now on.
  VacancyWatch(Loop& loop, Worker& worker, project::Vacancies& vacancies);

 private:
  void look();

  Worker& worker_;
  project::Vacancies& vacancies_;
  Timer start_;
  Watch events_;
};

}  // namespace sandlock::supervisor
