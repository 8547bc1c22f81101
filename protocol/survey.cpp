#include "protocol/survey.hpp"

#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <list>

#include "base/error.hpp"
#include "base/process.hpp"
#include "protocol/connection.hpp"
#include "protocol/places.hpp"

namespace sandlock::protocol {
namespace {

// How long to wait after the last answer from anyone.
constexpr int kPatienceMs = 500;

struct Question {
  std::string name;
  Connection connection;
};

Json silent_summary(const std::string& name, int socket) {
  const pid_t supervisor = peer_of(socket).pid;
  return {{"name", name},
          {"pid", nullptr},
          {"supervisor_pid", supervisor != 0 ? Json(supervisor) : Json()},
          {"state", "unresponsive"},
          {"command", Json::array()},
          {"started_at", nullptr},
          {"tty", nullptr},
          {"processes", nullptr}};
}

// True if the question needs no more waiting.
bool take_answer(Question& question, Json& summaries) {
  try {
    auto frame = question.connection.try_receive();
    if (!frame) return false;
    const bool usable = frame->body.contains("sandbox") && frame->body["sandbox"].is_object();
    summaries.push_back(usable ? std::move(frame->body["sandbox"])
                               : silent_summary(question.name, question.connection.fd()));
    summaries.back()["name"] = question.name;
    return true;
  } catch (const SandboxError&) {
    return true;  // it ended meanwhile
  }
}

// Waits for answers until at most `keep` questions are open.
void collect(std::list<Question>& open, size_t keep, Json& summaries) {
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

Json survey_sandboxes() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const size_t window = std::clamp<size_t>(files.rlim_cur / 2, 2, 512);
  const std::string request = encode_frame({{"type", "status"}}, 0);

  Json summaries = Json::array();
  std::list<Question> open;
  for (const RuntimeFolder& folder : runtime_folders()) {
    for (const std::string& name : folder.names(kSocketSuffix)) {
      if (open.size() >= window) collect(open, window / 2, summaries);
      if (Fd socket = folder.connect(name)) {
        send_with_fds(socket.get(), request, {});
        open.push_back({name, Connection(std::move(socket))});
      } else if (errno == EAGAIN) {
        summaries.push_back(silent_summary(name, -1));
      } else if (errno == EMFILE || errno == ENFILE) {
        fail("ask every sandbox");
      }
    }
  }
  collect(open, 0, summaries);
  std::sort(summaries.begin(), summaries.end(),
            [](const Json& a, const Json& b) { return a["name"] < b["name"]; });
  return summaries;
}

}  // namespace sandlock::protocol
