#include "supervisor/terminal/render.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vterm.h>

#include <array>
#include <chrono>
#include <csignal>
#include <optional>

#include "base/error.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"
#include "confine/parser_jail.hpp"

namespace sandlock::supervisor {
namespace {

using protocol::WindowSize;

constexpr std::string_view kCsi = "\x1b[";
constexpr std::string_view kClear = "\x1b[0m\x1b[H\x1b[2J";
constexpr auto kTimeLimit = std::chrono::seconds(1);
constexpr size_t kLongestAnswer = 16U << 20U;
constexpr std::uint32_t kWideTail = UINT32_MAX;

std::string colour(const VTermColor& value, int base) {
  if (VTERM_COLOR_IS_DEFAULT_FG(&value) || VTERM_COLOR_IS_DEFAULT_BG(&value)) return "";
  if (!VTERM_COLOR_IS_INDEXED(&value)) {
    return cat(';', base + 8, ";2;", +value.rgb.red, ';', +value.rgb.green, ';', +value.rgb.blue);
  }
  const int index = value.indexed.idx;
  return index < 8 ? cat(';', base + index) : cat(';', base + 8, ";5;", index);
}

// The parameters that follow "CSI 0".
std::string style_of(const VTermScreenCell& cell) {
  const VTermScreenCellAttrs& is = cell.attrs;
  return cat(is.bold != 0 ? ";1" : "", is.italic != 0 ? ";3" : "", is.underline != 0 ? ";4" : "",
             is.blink != 0 ? ";5" : "", is.reverse != 0 ? ";7" : "", is.strike != 0 ? ";9" : "",
             colour(cell.fg, 30), colour(cell.bg, 40));
}

class Emulator {
 public:
  explicit Emulator(WindowSize size) : size_(size), term_(vterm_new(size.rows, size.cols)) {
    vterm_set_utf8(term_, 1);
    vterm_output_set_callback(term_, [](const char*, size_t, void*) {}, nullptr);
    vterm_screen_enable_altscreen(vterm_obtain_screen(term_), 1);
    vterm_screen_reset(vterm_obtain_screen(term_), 1);
  }

  void feed(std::string_view bytes) { vterm_input_write(term_, bytes.data(), bytes.size()); }

  // Draws from the top with line feeds, so that a shorter screen scrolls as it would have.
  std::string paint(const std::string& region) {
    const VTermPos cursor = cursor_position();
    std::vector<std::string> rows;
    rows.reserve(size_.rows);
    for (int row = 0; row < size_.rows; ++row) rows.push_back(paint_row(row));
    while (std::ssize(rows) > cursor.row + 1 && rows.back().empty()) rows.pop_back();
    const auto up = std::ssize(rows) - 1 - cursor.row;
    const std::string place = region.empty()
                                  ? cat(up > 0 ? cat(kCsi, up, 'A') : "", kCsi, cursor.col + 1, 'G')
                                  : cat(region, kCsi, cursor.row + 1, ';', cursor.col + 1, 'H');
    return cat(kClear, join(rows, "\r\n"), place);
  }

  // The style of the next character. This spoils the screen.
  std::string pen() {
    feed("\x1b[?6l\x1b[Hx");
    return cat(kCsi, '0', style_of(cell_at(0, 0)), 'm');
  }

 private:
  VTermPos cursor_position() {
    VTermPos cursor{};
    vterm_state_get_cursorpos(vterm_obtain_state(term_), &cursor);
    return cursor;
  }

  VTermScreenCell cell_at(int row, int col) {
    VTermScreenCell cell{};
    vterm_screen_get_cell(vterm_obtain_screen(term_), {row, col}, &cell);
    return cell;
  }

  std::string paint_row(int row) {
    std::string out;
    std::string style;
    size_t blanks = 0;
    for (int col = 0; col < size_.cols; ++col) {
      const VTermScreenCell cell = cell_at(row, col);
      const std::string wanted = style_of(cell);
      if (cell.chars[0] == kWideTail) continue;
      if (cell.chars[0] == 0 && wanted.empty() && style.empty()) {
        ++blanks;
        continue;
      }
      out.append(std::exchange(blanks, 0), ' ');
      if (wanted != style) out += cat(kCsi, '0', wanted, 'm');
      style = wanted;
      if (cell.chars[0] == 0) out += ' ';
      for (const std::uint32_t code : cell.chars) {
        if (code == 0) break;
        append_utf8(out, code);
      }
    }
    return style.empty() ? out : cat(out, kCsi, "0m");
  }

  WindowSize size_;
  VTerm* term_;  // freed with the process
};

[[noreturn]] void answer(int pipe, std::string_view output, WindowSize size,
                         const TerminalModes& modes) try {
  close_others(0, std::array{pipe});
  confine::allow_only_memory_and({SYS_write});
  Emulator emulator(size);
  emulator.feed(output);
  std::string out = emulator.paint(modes.region());
  if (modes.alternate_screen()) {
    out += emulator.pen();
    emulator.feed("\x1b[?1049l");
    out = cat(emulator.paint(""), kCsi, "?1049h", out);
  } else {
    out += emulator.pen();
  }
  _exit(write_all(pipe, out) ? 0 : 1);
} catch (const std::exception&) {
  _exit(1);
}

// Nothing if the answer is late or too long.
std::optional<std::string> collect(int pipe) {
  const auto deadline = std::chrono::steady_clock::now() + kTimeLimit;
  std::string out;
  std::array<char, 16384> buffer;
  while (out.size() < kLongestAnswer) {
    const auto left = (deadline - std::chrono::steady_clock::now()) / std::chrono::milliseconds(1);
    pollfd input{pipe, POLLIN, 0};
    if (left <= 0 || poll(&input, 1, static_cast<int>(left)) <= 0) break;
    const ssize_t size = read(pipe, buffer.data(), buffer.size());
    if (size <= 0) return out;
    out.append(buffer.data(), size);
  }
  return std::nullopt;
}

}  // namespace

std::string render_screen(std::string_view output, WindowSize size, const TerminalModes& modes) {
  std::string blank = cat(modes.alternate_screen() ? "\x1b[?1049h" : "", kClear);
  std::array<int, 2> ends{};
  if (output.empty() || pipe2(ends.data(), O_CLOEXEC) != 0) return blank;
  Pipe pipe{Fd(ends[0]), Fd(ends[1])};
  const pid_t child = fork();
  if (child < 0) return blank;
  if (child == 0) answer(pipe.write.get(), output, size, modes);
  pipe.write.reset();
  const auto out = collect(pipe.read.get());
  kill(child, SIGKILL);
  retry([&] { return waitpid(child, nullptr, 0); });
  return out && !out->empty() ? *out : blank;
}

}  // namespace sandlock::supervisor
