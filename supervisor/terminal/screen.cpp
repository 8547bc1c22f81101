#include "supervisor/terminal/screen.hpp"

#include "base/text.hpp"
#include "supervisor/terminal/render.hpp"

namespace sandlock::supervisor {
namespace {

constexpr size_t kHistoryLimit = 256U << 10U;
constexpr size_t kLongestSequence = 4096;

// The number of bytes at the end that begin a character but do not finish it.
size_t partial_character(std::string_view text) {
  for (size_t size = 1; size < 4 && size <= text.size(); ++size) {
    const std::string_view tail = text.substr(text.size() - size);
    if (static_cast<unsigned char>(tail.front()) >= 0xc0) return is_utf8(tail) ? 0 : size;
  }
  return 0;
}

}  // namespace

void Screen::feed(std::string_view output) {
  modes_.feed(output);
  history_ += output;
  if (history_.size() - painted_ < kHistoryLimit) return;
  drop_scrolled_lines();
  if (history_.size() - painted_ > kHistoryLimit / 2) repaint();
}

// Plain lines change no mode, so once two screens of them follow, earlier ones leave no trace.
void Screen::drop_scrolled_lines() {
  if (modes_.unfinished() > 0) return;
  const size_t escape = history_.rfind('\x1b');
  const size_t plain =
      std::max(painted_, escape == std::string::npos ? 0 : escape + kLongestSequence);
  size_t keep = history_.size();
  for (int lines = 0; lines <= 2 * size_.rows; ++lines) {
    keep = history_.rfind('\n', keep - 1);
    if (keep == std::string::npos || keep <= plain + 1) return;
  }
  history_.erase(plain, keep - 1 - plain);
}

void Screen::resize(protocol::WindowSize size) {
  if (size.rows == size_.rows && size.cols == size_.cols) return;
  repaint();
  size_ = size;
}

const std::string& Screen::repaint() {
  drop_scrolled_lines();
  const size_t open = modes_.unfinished() > 0 ? modes_.unfinished() : partial_character(history_);
  const size_t whole = history_.size() - std::min(open, history_.size());
  // A string that never ends is cut, and its start kept so that the rest is still swallowed.
  const std::string tail = history_.substr(whole, kLongestSequence);
  history_.resize(whole);
  history_ = render_screen(history_, size_, modes_) + modes_.replay();
  painted_ = history_.size();
  history_ += tail;
  return history_;
}

}  // namespace sandlock::supervisor
