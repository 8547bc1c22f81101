// calls PROBE...: makes the system calls that each probe spells out, in a process of its own, and
// prints one line for it: "ok", the name of the first error, or the signal that killed it.
//
// A probe is a series of values, separated by spaces:
//   12            a number            ( name value... )   the result of a system call
//   x6162         these bytes' address    [ value... ]    the address of these 64-bit words
//   $             the probe's first value
#include <seccomp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr int kBadProbe = 255;
long first_value = 0;

char* next_token() {
  return std::strtok(nullptr, " ");
}

long evaluate(const char* token);

long* words_until(char close) {
  auto* words = static_cast<long*>(std::calloc(32, sizeof(long)));
  long* end = words;
  for (const char* token = next_token(); *token != close; token = next_token()) {
    *end++ = evaluate(token);
  }
  return words;
}

long bytes(const char* hex) {
  auto* buffer = static_cast<char*>(std::calloc(std::strlen(hex) + 1, 1));
  for (char* end = buffer; *hex != '\0'; hex += 2) {
    const std::array<char, 3> pair{hex[0], hex[1]};
    *end++ = static_cast<char>(std::strtol(pair.data(), nullptr, 16));
  }
  return reinterpret_cast<long>(buffer);
}

long call(const char* name) {
  const long* args = words_until(')');
#ifdef __x86_64__
  if (std::strcmp(name, "i386_getpid") == 0) {
    long result = 20;
    asm volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
    if (result < 0) _exit(-result);
    return result;
  }
#endif
  const long number =
      *name <= '9' ? std::strtol(name, nullptr, 10) : seccomp_syscall_resolve_name(name);
  if (number < 0) _exit(kBadProbe);
  const long result = syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
  if (result == -1) _exit(errno);
  return result;
}

long evaluate(const char* token) {
  switch (*token) {
    case '(':
      return call(next_token());
    case '[':
      return reinterpret_cast<long>(words_until(']'));
    case 'x':
      return bytes(token + 1);
    case '$':
      return first_value;
    default:
      return std::strtol(token, nullptr, 10);
  }
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      first_value = evaluate(std::strtok(argv[i], " "));
      while (const char* token = next_token()) evaluate(token);
      _exit(0);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || WEXITSTATUS(status) == kBadProbe) return 2;
    if (WIFSIGNALED(status)) {
      std::printf("SIG%s\n", sigabbrev_np(WTERMSIG(status)));
    } else {
      std::puts(status == 0 ? "ok" : strerrorname_np(WEXITSTATUS(status)));
    }
  }
}
