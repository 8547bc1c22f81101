#include "supervisor/lifecycle/vacancy_watch.hpp"

#include <unistd.h>

#include <array>

namespace sandlock::supervisor {
namespace {

// Closing an inotify instance takes milliseconds, which a short run is spared.
constexpr auto kWatchAfter = std::chrono::milliseconds(50);
constexpr auto kLookWithoutInotify = std::chrono::milliseconds(250);

}  // namespace

VacancyWatch::VacancyWatch(Loop& loop, Worker& worker, project::Vacancies& vacancies)
    : worker_(worker), vacancies_(vacancies), start_(loop) {
  start_.start(kWatchAfter, [this, &loop] {
    if (Fd events = vacancies_.open_watch()) events_ = Watch(loop, std::move(events));
    look();
  });
}

// One look at a time, however many events there are.
void VacancyWatch::look() {
  if (events_) events_.on_readable(nullptr);
  std::array<char, 16384> ignored;
  if (events_) std::ignore = read(events_.fd(), ignored.data(), ignored.size());
  worker_.run([&vacancies = vacancies_] { vacancies.set_aside_intruders(); },
              [this] {
                if (events_) return events_.on_readable([this] { look(); });
                start_.start(kLookWithoutInotify, [this] { look(); });
              });
}

}  // namespace sandlock::supervisor
