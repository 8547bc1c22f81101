#include "mcp/emulator.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <vterm.h>

#include <array>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "confine/parser_jail.hpp"

namespace sandlock::mcp {
namespace {

class Emulator {
 public:
  Emulator(int rows, int cols) : rows_(rows), cols_(cols), term_(vterm_new(rows, cols)) {
    vterm_set_utf8(term_, 1);
    const auto keep = [](const char* bytes, size_t size, void* said) {
      static_cast<std::string*>(said)->append(bytes, size);
    };
    vterm_output_set_callback(term_, keep, &said_);
    vterm_screen_enable_altscreen(vterm_obtain_screen(term_), 1);
    vterm_screen_reset(vterm_obtain_screen(term_), 1);
  }

  // Returns what a terminal would answer.
  std::string feed(std::string_view bytes) {
    seen_ += bytes.size();
    vterm_input_write(term_, bytes.data(), bytes.size());
    return std::exchange(said_, {});
  }

  std::string picture() {
    VTermPos cursor{};
    vterm_state_get_cursorpos(vterm_obtain_state(term_), &cursor);
    vterm_keyboard_key(term_, VTERM_KEY_UP, VTERM_MOD_NONE);
    const int has_application_keys = std::exchange(said_, {}) == "\x1bOA" ? 1 : 0;
    std::string text =
        cat(seen_, ' ', cursor.row, ' ', cursor.col, ' ', has_application_keys, '\n');
    for (int row = 0; row < rows_; ++row) text += row_text(row) + '\n';
    return text + '\0';
  }

 private:
  std::string row_text(int row) {
    constexpr std::uint32_t kWideTail = UINT32_MAX;
    std::string text;
    for (int col = 0; col < cols_; ++col) {
      VTermScreenCell cell{};
      vterm_screen_get_cell(vterm_obtain_screen(term_), {row, col}, &cell);
      if (cell.chars[0] == 0) text += ' ';
      for (const std::uint32_t code : cell.chars) {
        if (code == 0 || code == kWideTail) break;
        append_utf8(text, code);
      }
    }
    return text.erase(text.find_last_not_of(' ') + 1);
  }

  int rows_;
  int cols_;
  VTerm* term_;  // freed with the process
  std::string said_;
  std::uint64_t seen_ = 0;
};

// False at the end of the output.
bool take_output(Emulator& emulator) {
  static std::array<char, 65536> buffer;
  const ssize_t size = read(kProgramOutput, buffer.data(), buffer.size());
  if (size <= 0) return size < 0 && errno == EAGAIN;
  const std::string answer = emulator.feed({buffer.data(), static_cast<size_t>(size)});
  // A program that does not read its answers loses them.
  [[maybe_unused]] const ssize_t sent = write(kProgramInput, answer.data(), answer.size());
  return true;
}

}  // namespace

void emulate(int rows, int cols) {
  close_others(kScreenRequests + 1);
  confine::allow_only_memory_and({SYS_read, SYS_write, SYS_ppoll});
  Emulator emulator(rows, cols);
  std::array<pollfd, 2> fds{{{kProgramOutput, POLLIN, 0}, {kScreenRequests, POLLIN, 0}}};
  auto& [output, requests] = fds;
  while (ppoll(fds.data(), fds.size(), nullptr, nullptr) > 0) {
    if (output.revents != 0 && !take_output(emulator)) output.fd = -1;
    if (requests.revents == 0) continue;
    char request = 0;
    if (read(kScreenRequests, &request, 1) != 1) break;
    if (!write_all(kScreenRequests, emulator.picture())) break;
  }
  _exit(0);
}

}  // namespace sandlock::mcp
