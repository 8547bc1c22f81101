#include "e2b/guest/output.hpp"

#include <algorithm>

namespace sandlock::e2b {
namespace {

// Many tiny chunks must not add up to more memory than few large ones.
size_t cost(const Chunk& chunk) {
  return std::max(chunk.bytes.size(), sizeof chunk);
}

}  // namespace

Output::Reader::Reader(Output& output) : output_(output) {
  const std::scoped_lock lock(output_.mutex_);
  next_ = std::max(output_.first_, output_.sent_);
  output_.readers_.push_back(this);
  bell_.ring();
}

Output::Reader::~Reader() {
  const std::scoped_lock lock(output_.mutex_);
  output_.readers_.remove(this);
  output_.trim();
}

std::shared_ptr<const Chunk> Output::Reader::peek() {
  const std::scoped_lock lock(output_.mutex_);
  if (std::ranges::find(output_.readers_, this) == output_.readers_.end()) {
    throw Failure(Code::ResourceExhausted, "this stream fell too far behind; connect again");
  }
  if (next_ < output_.end()) return output_.chunks_[next_ - output_.first_];
  if (!output_.ending_) bell_.silence();
  return nullptr;
}

void Output::Reader::advance() {
  const std::scoped_lock lock(output_.mutex_);
  output_.sent_ = std::max(output_.sent_, ++next_);
  moved_ = Clock::now();
  output_.trim();
}

std::optional<Ending> Output::Reader::ending() {
  const std::scoped_lock lock(output_.mutex_);
  return next_ == output_.end() ? output_.ending_ : std::nullopt;
}

void Output::trim() {
  const bool was_full = bytes_ >= kBacklogBytes;
  std::uint64_t needed = sent_;
  for (const Reader* reader : readers_) needed = std::min(needed, reader->next_);
  while (first_ < needed || (readers_.empty() && bytes_ > kBacklogBytes)) {
    bytes_ -= cost(*chunks_.front());
    chunks_.pop_front();
    sent_ = std::max(sent_, ++first_);
  }
  if (was_full && (bytes_ < kBacklogBytes || readers_.empty()) && room_) room_->ring();
}

void Output::leave_behind(Deadline still_since) {
  readers_.remove_if([&](const Reader* reader) {
    return reader->next_ == first_ && reader->moved_ <= still_since;
  });
  trim();
}

bool Output::has_room() {
  const std::scoped_lock lock(mutex_);
  if (bytes_ < kBacklogBytes || readers_.empty()) return true;
  room_->silence();
  if (sent_ == end()) leave_behind(Clock::now() - kStallPatience);
  return bytes_ < kBacklogBytes;
}

void Output::append(Chunk chunk) {
  const std::scoped_lock lock(mutex_);
  for (Reader* reader : readers_) {
    if (reader->next_ != end()) continue;
    reader->moved_ = Clock::now();  // it was only waiting for us
    reader->bell_.ring();
  }
  bytes_ += cost(chunk);
  chunks_.push_back(std::make_shared<const Chunk>(std::move(chunk)));
  trim();
}

void Output::finish(Ending ending) {
  const std::scoped_lock lock(mutex_);
  ending_ = std::move(ending);
  room_.reset();
  for (const Reader* reader : readers_) reader->bell_.ring();
}

}  // namespace sandlock::e2b
