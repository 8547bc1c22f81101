#include "broker/proxy/request_judge.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <thread>

#include "explain/cures.hpp"

namespace sandlock::broker {

namespace wire = protocol::proxy;

class RequestJudge::Bench {
 public:
  explicit Bench(std::shared_ptr<Oversight> oversight) : oversight_(std::move(oversight)) {}

  [[nodiscard]] bool is_full() const { return count_ >= wire::kMostConnections; }

  void add(Fd socket, Redirected connection) {
    const std::lock_guard lock(mutex_);
    arrivals_.push_back({std::move(socket), std::move(connection)});
    ++count_;
    bell_.ring();
  }

  [[noreturn]] void run() {
    for (;;) step();
  }

 private:
  static constexpr int kSliceMs = 50;

  // One that waits for somebody's answer.
  struct Held {
    Case pending;
    Question::Key key;
    Questions::Ticket ticket;
  };
  struct Line {
    Fd socket;
    Redirected connection;
    std::list<Held> held;
    std::set<Question::Key> tunnel;  // "once" lasts as long as the tunnel that it opened
  };

  void step() {
    std::vector<pollfd> events{{rung_.get(), POLLIN, 0}};
    for (const Line& line : lines_) events.push_back({line.socket.get(), POLLIN, 0});
    const auto waits = [](const Line& line) { return !line.held.empty(); };
    poll(events.data(), events.size(), std::ranges::any_of(lines_, waits) ? kSliceMs : -1);
    auto event = events.begin() + 1;
    count_ -= lines_.remove_if([&](Line& line) {
      line.held.remove_if([&](Held& held) { return resume(line, held); });
      return event++->revents != 0 && !read_from(line);
    });
    if (events.front().revents == 0) return;
    eventfd_t rings = 0;
    eventfd_read(rung_.get(), &rings);
    const std::lock_guard lock(mutex_);
    lines_.splice(lines_.end(), arrivals_);
  }

  // False once it has closed.
  bool read_from(Line& line) {
    const ssize_t size = recv(line.socket.get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
    if (size <= 0) return false;
    auto query = wire::decode<wire::Query>({buffer_.data(), static_cast<size_t>(size)});
    if (query) decide(line, {std::move(*query), line.tunnel}, {});
    return query.has_value();
  }

  // `settled` has been asked already.
  void decide(Line& line, Case heard, const Question::Key& settled) {
    wire::Ruling ruling{heard.query.id};
    const Actor& actor = line.connection.actor;
    if (const auto objection = heard.hear(*oversight_->rules(), line.connection, ruling)) {
      const auto& [key, decision, reason] = *objection;
      if (decision.remedy && key != settled) {
        if (auto ticket = oversight_->questions.ask({key, actor, *decision.remedy})) {
          return line.held.push_back({std::move(heard), key, std::move(ticket)});
        }
      }
      oversight_->record(
          {.operation = key.first, .target = key.second, .allow = explain::flags_of(decision)},
          actor);
      ruling = {ruling.id, reason};
    }
    // A proxy that does not read must not hold up the other lines.
    if (send_with_fds(line.socket.get(), wire::encode(ruling), {}, MSG_DONTWAIT) < 0) {
      shutdown(line.socket.get(), SHUT_RDWR);
    }
  }

  // False if it must go on waiting.
  bool resume(Line& line, Held& held) {
    const auto answer = oversight_->questions.await(held.ticket, {});
    if (!answer) return false;
    if (answer == Answer::Once) held.pending.excused.insert(held.key);
    if (answer == Answer::Once && held.pending.query.method == "CONNECT") line.tunnel = {held.key};
    decide(line, std::move(held.pending), held.key);
    return true;
  }

  std::shared_ptr<Oversight> oversight_;
  Bell bell_;
  Fd rung_ = bell_.listen();
  std::mutex mutex_;
  std::list<Line> arrivals_;
  std::atomic<size_t> count_ = 0;
  std::list<Line> lines_;
  std::string buffer_ = std::string(wire::kLongestMessage, '\0');
};

RequestJudge::RequestJudge(std::shared_ptr<Oversight> oversight)
    : bench_(std::make_shared<Bench>(std::move(oversight))) {
  std::thread([bench = bench_] { bench->run(); }).detach();
}

Fd RequestJudge::open_line(Redirected connection) {
  if (bench_->is_full()) return {};
  auto [ours, theirs] = make_socket_pair(SOCK_SEQPACKET);
  bench_->add(std::move(ours), std::move(connection));
  return std::move(theirs);
}

}  // namespace sandlock::broker
