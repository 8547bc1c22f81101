#include "base/startup.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <ucontext.h>

#include <optional>

namespace sandlock {
namespace {

constexpr size_t kLeastStack = 2U << 20U;
constexpr size_t kGuardBytes = 64U << 10U;

std::optional<mode_t> callers_umask;  // if ours differs

void unmask_owner() {
  const mode_t mask = umask(S_IRWXG | S_IRWXO);
  umask(mask & ~S_IRWXU);
  if ((mask & S_IRWXU) != 0) callers_umask = mask;
}

// The C library takes their size from the same limit.
void enlarge_thread_stacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kLeastStack);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

// Not on a second thread, since a supervisor must have only one when it forks.
int run_on_own_stack(const std::function<int()>& main) {
  void* stack = mmap(nullptr, kLeastStack, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  ucontext_t here;
  ucontext_t there;
  if (stack == MAP_FAILED || getcontext(&there) != 0) return main();
  mprotect(stack, kGuardBytes, PROT_NONE);
  there.uc_stack = {.ss_sp = stack, .ss_size = kLeastStack};
  there.uc_link = &here;
  // makecontext can pass only integers.
  static const std::function<int()>* body = nullptr;
  static int status = 0;
  body = &main;
  makecontext(&there, [] { status = (*body)(); }, 0);
  return swapcontext(&here, &there) == 0 ? status : main();
}

}  // namespace

int run_main(const std::function<int()>& main) {
  unmask_owner();
  rlimit stack{};
  if (getrlimit(RLIMIT_STACK, &stack) != 0 || stack.rlim_cur >= kLeastStack) return main();
  enlarge_thread_stacks();
  return run_on_own_stack(main);
}

void restore_callers_umask() {
  if (callers_umask) umask(*callers_umask);
}

}  // namespace sandlock
