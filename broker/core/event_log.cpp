#include "broker/core/event_log.hpp"

#include <unistd.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace sandlock::broker {
namespace {

using protocol::Json;

constexpr size_t kMostKeptBytes = 1U << 20U;
// Or a workload could fill a disk that it may not write to.
constexpr std::uint64_t kMostFileBytes = 256U << 20U;

std::string time_now() {
  using namespace std::chrono;
  const auto now = duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
  std::string text = utc_text(now / 1000);
  return text.insert(text.size() - 1, '.' + std::to_string(1000 + now % 1000).substr(1));
}

}  // namespace

Actor Actor::supervisor() {
  return {getpid(), "sandlock"};
}

void EventLog::begin(const std::string& sandbox, Fd file, bool with_arguments) {
  const std::lock_guard lock(mutex_);
  if (on_) return;
  sandbox_ = sandbox;
  file_ = std::move(file);
  with_arguments_ = with_arguments;
  on_ = true;
}

std::string EventLog::format(std::string_view event, const Actor& actor, Json fields) const {
  fields.update({{"v", kFormat},
                 {"time", time_now()},
                 {"sandbox", sandbox_},
                 {"event", event},
                 {"pid", actor.pid},
                 {"program", protocol::write_bytes(actor.program)}});
  return fields.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

std::string EventLog::lost_line(std::uint64_t count) const {
  return format("lost", Actor::supervisor(), {{"count", count}});
}

// In one write, so that the lines of sandboxes that share the file stay whole.
bool EventLog::append(const std::string& line) {
  const std::string text =
      cat(is_mid_line_ ? "\n" : "", unwritten_ > 0 ? lost_line(unwritten_) : "", line);
  const ssize_t size = write(file_.get(), text.data(), text.size());
  if (size > 0) {
    written_ += size;
    is_mid_line_ = text[size - 1] != '\n';
  }
  return size == std::ssize(text);
}

void EventLog::keep(std::string line, bool is_last) {
  if (std::exchange(ended_, ended_ || is_last)) return;
  if (file_)
    unwritten_ = (is_last || written_ < kMostFileBytes) && append(line) ? 0 : unwritten_ + 1;
  recent_bytes_ += recent_.emplace_back(std::move(line)).size();
  for (; recent_bytes_ > kMostKeptBytes; ++dropped_) {
    recent_bytes_ -= recent_.front().size();
    recent_.pop_front();
  }
  bell_.ring();
}

void EventLog::add(std::string_view event, const Actor& actor, Json fields) {
  if (!on_) return;
  const std::lock_guard lock(mutex_);
  keep(format(event, actor, std::move(fields)), /*is_last=*/false);
}

void EventLog::add_exec(const Actor& actor, const std::string& path,
                        const std::vector<std::string>& arguments) {
  Json fields{{"path", protocol::write_bytes(path)}};
  if (with_arguments_) {
    Json& list = fields["args"] = Json::array();
    size_t bytes = 0;
    for (const std::string& argument : arguments) {
      if (bytes < kMostArgumentBytes) {
        list.push_back(protocol::write_bytes(argument.substr(0, kMostArgumentBytes - bytes)));
      }
      bytes += argument.size() + 1;
    }
    if (bytes > kMostArgumentBytes) fields["args_cut"] = true;
  }
  add("exec", actor, std::move(fields));
}

void EventLog::add_end(Json fields) {
  if (!on_) return;
  const std::lock_guard lock(mutex_);
  keep(format("end", Actor::supervisor(), std::move(fields)), /*is_last=*/true);
}

std::string EventLog::join_from(size_t first, std::uint64_t lost, size_t most,
                                std::uint64_t& next) const {
  std::string text = lost > 0 ? lost_line(lost) : "";
  for (; first < recent_.size() && text.size() < most; ++first) text += recent_[first];
  next = dropped_ + first;
  return text;
}

std::string EventLog::read(std::uint64_t& next, size_t most) const {
  const std::lock_guard lock(mutex_);
  const std::uint64_t first = std::max(next, dropped_);
  return join_from(first - dropped_, first - next, most, next);
}

std::string EventLog::tail(size_t most) const {
  const std::lock_guard lock(mutex_);
  size_t first = recent_.size();
  for (size_t bytes = 0; first > 0 && (bytes += recent_[first - 1].size()) <= most;) --first;
  std::uint64_t next = 0;
  return join_from(first, dropped_ + first, SIZE_MAX, next);
}

}  // namespace sandlock::broker
