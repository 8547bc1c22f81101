#include "broker/files/tracee.hpp"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <tuple>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/uapi.hpp"

namespace sandlock::broker {
namespace {

constexpr int kSyscallStop = SIGTRAP | 0x80;

#if defined(__x86_64__)
void set_call(user_regs_struct& registers, std::uint64_t next, long number,
              const Tracee::Arguments& arguments) {
  registers.rip = next - 2;
  registers.rax = number;
  registers.orig_rax = -1;  // or the kernel would restart the old call
  std::tie(registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9) =
      std::tuple_cat(arguments);
}
void set_result(user_regs_struct& registers, std::uint64_t next, std::int64_t result) {
  registers.rip = next;
  registers.rax = result;
  registers.orig_rax = -1;
}
std::int64_t result_in(const user_regs_struct& registers) {
  return static_cast<std::int64_t>(registers.rax);
}
#elif defined(__aarch64__)
void set_call(user_regs_struct& registers, std::uint64_t next, long number,
              const Tracee::Arguments& arguments) {
  registers.pc = next - 4;
  registers.regs[8] = number;
  std::ranges::copy(arguments, registers.regs);
}
void set_result(user_regs_struct& registers, std::uint64_t next, std::int64_t result) {
  registers.pc = next;
  registers.regs[0] = result;
}
std::int64_t result_in(const user_regs_struct& registers) {
  return static_cast<std::int64_t>(registers.regs[0]);
}
#else
#error "the broker knows the registers of x86_64 and aarch64"
#endif

user_regs_struct registers_of(pid_t pid) {
  user_regs_struct registers{};
  iovec place{&registers, sizeof registers};
  checked(ptrace(PTRACE_GETREGSET, pid, long{NT_PRSTATUS}, &place));
  return registers;
}

}  // namespace

bool Tracee::seize(const Call& call) {
  // If this fails the thread is still ours, and goes free when ours ends.
  constexpr long kOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC;
  return ptrace(PTRACE_SEIZE, call.thread(), 0L, kOptions) == 0 && call.waiting();
}

Tracee::Tracee(const Call& call) : pid_(call.thread()), next_instruction_(call.next_instruction()) {
  checked(ptrace(PTRACE_INTERRUPT, pid_, 0L, 0L));
  call.answer(Verdict::error(ERESTARTNOINTR));
  wait_for_stop();
  constexpr long kOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
  checked(ptrace(PTRACE_SETOPTIONS, pid_, 0L, kOptions));
  saved_ = registers_of(pid_);
  // No handler may run on registers that are ours.
  std::uint64_t all = UINT64_MAX;
  checked(ptrace(PTRACE_GETSIGMASK, pid_, sizeof blocked_, &blocked_));
  checked(ptrace(PTRACE_SETSIGMASK, pid_, sizeof all, &all));
}

Tracee::~Tracee() {
  if (!held_) return;
  kill(pid_, SIGKILL);  // its id stays taken for as long as we trace it
  // Until its memory is gone. A first thread is reported only after the others, which die with it.
  int status = 0;
  while (retry([&] { return waitpid(-1, &status, __WALL | __WNOTHREAD); }) > 0 &&
         WIFSTOPPED(status))
    continue;
}

int Tracee::wait_for_stop() {
  int status = 0;
  const pid_t pid = retry([&] { return waitpid(-1, &status, __WALL | __WNOTHREAD); });
  held_ = pid > 0 && WIFSTOPPED(status);
  if (!held_) throw CallError{ESRCH};
  pid_ = pid;
  return status >> 8;  // NOLINT(hicpp-signed-bitwise): the signal, and above it the event
}

void Tracee::set_registers(user_regs_struct registers) const {
  iovec place{&registers, sizeof registers};
  checked(ptrace(PTRACE_SETREGSET, pid_, long{NT_PRSTATUS}, &place));
}

std::optional<std::int64_t> Tracee::run(long number, const Arguments& arguments) {
  for (;;) {
    user_regs_struct registers = saved_;
    set_call(registers, next_instruction_, number, arguments);
    set_registers(registers);
    long signal = 0;
    // One stop on the way in, and one on the way out.
    for (int stops = 0; stops < 2;) {
      checked(ptrace(PTRACE_SYSCALL, pid_, 0L, signal));
      const int stop = wait_for_stop();
      if (stop == (SIGTRAP | PTRACE_EVENT_EXEC << 8)) return std::nullopt;
      // A fault or a filter's trap would run a handler, whatever is blocked.
      if (stop < NSIG && stop != SIGSTOP) throw CallError{ESRCH};
      stops += stop == kSyscallStop ? 1 : 0;
      signal = stop == SIGSTOP ? SIGSTOP : 0;  // it takes effect on release
    }
    const std::int64_t result = result_in(registers_of(pid_));
    if (result != -ERESTARTSYS && result != -ERESTARTNOINTR) return result;
  }
}

void Tracee::write(std::uint64_t address, std::string_view bytes) const {
  const Fd memory = checked_fd(open_path(cat("/proc/", pid_, "/mem"), O_WRONLY));
  checked(pwrite(memory.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)));
}

void Tracee::release(std::optional<std::int64_t> result) {
  if (result) {
    set_result(saved_, next_instruction_, *result);
    set_registers(saved_);
  }
  checked(ptrace(PTRACE_SETSIGMASK, pid_, sizeof blocked_, &blocked_));
  checked(ptrace(PTRACE_DETACH, pid_, 0L, 0L));
  held_ = false;
}

}  // namespace sandlock::broker
