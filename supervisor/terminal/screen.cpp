#include "supervisor/terminal/screen.hpp"

#include <utility>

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
  unrendered_ += output;
  if (unrendered_.size() < kHistoryLimit) return;
  drop_scrolled_lines();
  if (unrendered_.size() > kHistoryLimit / 2) repaint(nullptr);
}

// Plain lines change no mode, so once two screens of them follow, earlier ones leave no trace.
void Screen::drop_scrolled_lines() {
  if (modes_.unfinished() > 0) return;
  const size_t escape = unrendered_.rfind('\x1b');
  const size_t plain = escape == std::string::npos ? 0 : escape + kLongestSequence;
  size_t keep = unrendered_.size();
  for (int lines = 0; lines <= 2 * size_.rows; ++lines) {
    keep = unrendered_.rfind('\n', keep - 1);
    if (keep == std::string::npos || keep <= plain + 1) return;
  }
  unrendered_.erase(plain, keep - 1 - plain);
}

void Screen::resize(protocol::WindowSize size) {
  if (size.rows == size_.rows && size.cols == size_.cols) return;
  if (unrendered_.size() > modes_.unfinished()) repaint(nullptr);
  size_ = size;
}

void Screen::repaint(OnPicture on_picture) {
  drop_scrolled_lines();
  const size_t open =
      modes_.unfinished() > 0 ? modes_.unfinished() : partial_character(unrendered_);
  const size_t whole = unrendered_.size() - std::min(open, unrendered_.size());
  // A string that never ends is cut, and its start kept so that the rest is still swallowed.
  const std::string tail = unrendered_.substr(whole, kLongestSequence);
  std::string output = std::exchange(unrendered_, tail);
  output.resize(whole);
  renderer_.compute(
      [picture = picture_, output = std::move(output), size = size_, modes = modes_, tail] {
        *picture = render_screen(*picture + output, size, modes) + modes.replay();
        return *picture + tail;
      },
      [this, on_picture = std::move(on_picture)](const std::string& picture) {
        if (on_picture) on_picture(picture);
        on_rendered_();
      });
}

}  // namespace sandlock::supervisor
