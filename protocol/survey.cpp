#include "protocol/survey.hpp"

#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <list>

#include "base/error.hpp"
#include "base/process.hpp"
#include "protocol/connection.hpp"
#include "protocol/places.hpp"
#include "protocol/recall.hpp"

namespace sandlock::protocol {
namespace {

// How long to wait after the last answer from anyone.
constexpr int kPatienceMs = 500;

struct Question {
  Question(std::string asked, Fd socket) : name(std::move(asked)), connection(std::move(socket)) {}

  std::string name;
  Connection connection;
};

Summary silent_summary(const std::string& name, int socket) {
  Summary summary{name, "unresponsive"};
  if (const pid_t supervisor = peer_of(socket).pid) summary.supervisor_pid = supervisor;
  return summary;
}

// True if the question needs no more waiting.
bool take_answer(Question& question, std::vector<Summary>& summaries) {
  try {
    const auto message = question.connection.try_receive();
    if (!message) return false;
    const auto* status = message->get<reply::Status>();
    summaries.push_back(status != nullptr
                            ? status->sandbox
                            : silent_summary(question.name, question.connection.fd()));
    summaries.back().name = question.name;
    return true;
  } catch (const SandboxError&) {
    return true;  // it ended meanwhile
  }
}

// Waits for answers until at most `keep` questions are open.
void collect(std::list<Question>& open, size_t keep, std::vector<Summary>& summaries) {
  while (open.size() > keep) {
    std::vector<pollfd> fds;
    for (const Question& question : open) fds.push_back({question.connection.fd(), POLLIN, 0});
    const bool silence = retry([&] { return poll(fds.data(), fds.size(), kPatienceMs); }) <= 0;
    auto state = fds.begin();
    for (auto at = open.begin(); at != open.end(); ++state) {
      if (silence) summaries.push_back(silent_summary(at->name, at->connection.fd()));
      const bool done = silence || (state->revents != 0 && take_answer(*at, summaries));
      at = done ? open.erase(at) : std::next(at);
    }
  }
}

}  // namespace

std::vector<Summary> survey_sandboxes() {
  recall_lost_supervisors();
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const size_t window = std::clamp<size_t>(files.rlim_cur / 2, 2, 512);

  std::vector<Summary> summaries;
  std::list<Question> open;
  for (const RuntimeFolder& folder : runtime_folders()) {
    for (const std::string& name : folder.names(kSocketSuffix)) {
      if (open.size() >= window) collect(open, window / 2, summaries);
      if (Fd socket = folder.connect(name)) {
        open.emplace_back(name, std::move(socket)).connection.send_if_ready(request::Status{});
      } else if (errno == EAGAIN) {
        summaries.push_back(silent_summary(name, -1));
      } else if (errno == EMFILE || errno == ENFILE) {
        fail("ask every sandbox");
      }
    }
  }
  collect(open, 0, summaries);
  std::ranges::sort(summaries, {}, &Summary::name);
  return summaries;
}

}  // namespace sandlock::protocol
