/* probe SCENE: uses each function of the C API, and checks what it gives. */
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "c_api_1.h" /* as a program that was built against that release */

static sandlock_error* error;

static void check(int ok, int line) {
  if (ok) return;
  fprintf(stderr, "line %d: %s\n", line, sandlock_error_message(error));
  exit(1);
}
#define CHECK(condition) check(!!(condition), __LINE__)

static int was_refused(int kind, const char* words) {
  const int fits =
      sandlock_error_kind(error) == kind && strstr(sandlock_error_message(error), words) != NULL;
  if (!fits) return 0;
  sandlock_error_free(error);
  error = NULL;
  return 1;
}

static int has_text(const sandlock_result* result, const char* name, const char* text) {
  return strcmp(sandlock_result_text(result, name, NULL), text) == 0;
}

/* `options` is names and values, up to a NULL. */
static sandlock_policy* policy_of(const char* const* options) {
  sandlock_policy* policy = sandlock_policy_new(&error);
  for (; *options != NULL; options += 2) {
    CHECK(sandlock_policy_set(policy, options[0], options[1], &error) == 0);
  }
  return policy;
}

static sandlock_command* shell(const char* line, const char* const* options) {
  sandlock_command* command = sandlock_command_new((const char*[]){"sh", "-c", line, NULL}, &error);
  for (; *options != NULL; options += 2) {
    CHECK(sandlock_command_set(command, options[0], options[1], &error) == 0);
  }
  return command;
}

#define OPTIONS(...) ((const char*[]){__VA_ARGS__, NULL})
#define NONE ((const char*[]){NULL})

static sandlock_sandbox* fresh(const char* const* options) {
  return sandlock_sandbox_per_command(policy_of(options), NULL, &error);
}

static void expect_output(int fd, const char* text) {
  char seen[256] = "";
  for (size_t held = 0; strstr(seen, text) == NULL;) {
    poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
    const ssize_t size = read(fd, seen + held, sizeof seen - held - 1);
    CHECK(size > 0);
    held += size;
  }
}

static void captures(void) {
  sandlock_command* command = shell("cat; echo $A$B >&2; exit 3",
                                    OPTIONS("env", "A=1", "env", "B=2", "capture_limit", "4"));
  CHECK(sandlock_command_set_input(command, "a\0bcd", 5, &error) == 0);
  sandlock_result* result = sandlock_run(fresh(NONE), command, &error);
  size_t size = 0;
  CHECK(memcmp(sandlock_result_text(result, "stdout", &size), "a\0bc", 5) == 0 && size == 4);
  CHECK(has_text(result, "stderr", "12\n") && has_text(result, "reason", "exited"));
  CHECK(sandlock_result_number(result, "stdout_truncated") == 1);
  CHECK(sandlock_result_number(result, "stderr_truncated") == 0);
  CHECK(sandlock_result_number(result, "exit_code") == 3);
  CHECK(sandlock_result_number(result, "success") == 0);
  CHECK(sandlock_result_number(result, "colour") == INT64_MIN);
  CHECK(sandlock_result_text(result, "colour", &size) == NULL && size == 0);
  sandlock_result_free(result);
  sandlock_command_free(command);
}

static void confines(void) {
  const sandlock_command* command = shell("echo >made", NONE);
  sandlock_result* result = sandlock_run(fresh(OPTIONS("explain", "true")), command, &error);
  CHECK(access("made", F_OK) != 0);
  CHECK(strstr(sandlock_result_text(result, "json", NULL), "\"operation\":\"create\""));
  result = sandlock_run(fresh(OPTIONS("profile_file", "writes.toml")), command, &error);
  CHECK(sandlock_result_number(result, "success") == 1 && access("made", F_OK) == 0);
}

static void refuses(void) {
  sandlock_policy* policy = policy_of(NONE);
  CHECK(sandlock_policy_set(policy, "fs_writeable", ".", &error) == -1);
  CHECK(was_refused(SANDLOCK_ERROR_POLICY, "did you mean 'fs_writable'"));
  CHECK(sandlock_policy_set(policy, "max_memory", "lots", &error) == -1);
  CHECK(was_refused(SANDLOCK_ERROR_POLICY, "max_memory: "));
  CHECK(sandlock_policy_set(policy, "max_memory", "lots", NULL) == -1);
  CHECK(sandlock_policy_set(NULL, "cwd", "/", &error) == -1);
  CHECK(was_refused(SANDLOCK_ERROR_POLICY, "the policy is NULL"));
  CHECK(fresh(OPTIONS("profile", "absent")) == NULL);
  CHECK(was_refused(SANDLOCK_ERROR_POLICY, "absent"));
  CHECK(sandlock_sandbox_connect("absent", &error) == NULL);
  CHECK(was_refused(SANDLOCK_ERROR_SANDBOX, "absent"));
  CHECK(sandlock_command_set(shell("true", NONE), "stdout", "fd:x", &error) == -1);
  CHECK(was_refused(SANDLOCK_ERROR_POLICY, "fd:N"));
  CHECK(sandlock_run(fresh(NONE), shell("true", OPTIONS("stdout", "pipe")), &error) == NULL);
  CHECK(was_refused(SANDLOCK_ERROR_POLICY, "use spawn"));
  CHECK(sandlock_sandbox_close(fresh(NONE), 1, &error) == NULL);
  CHECK(was_refused(SANDLOCK_ERROR_POLICY, "lasting"));
  sandlock_policy_free(policy);
  sandlock_policy_free(NULL);
  sandlock_error_free(NULL);
}

static void streams(void) {
  sandlock_process* process = sandlock_spawn(
      fresh(NONE), shell("exec cat", OPTIONS("stdin", "pipe", "stdout", "pipe")), &error);
  const int in = sandlock_process_take(process, 0, &error);
  const int out = sandlock_process_take(process, 1, &error);
  CHECK(sandlock_process_take(process, 2, &error) == -1);
  CHECK(was_refused(SANDLOCK_ERROR_POLICY, "no pipe"));
  CHECK(write(in, "ping", 4) == 4);
  expect_output(out, "ping");

  struct pollfd ready = {sandlock_process_fd(process, &error), POLLIN, 0};
  CHECK(sandlock_process_poll(process, &error) == 0);
  CHECK(sandlock_process_signal(process, SIGUSR1, &error) == 0);
  while (sandlock_process_poll(process, &error) == 0) CHECK(poll(&ready, 1, -1) == 1);
  CHECK(sandlock_result_number(sandlock_process_wait(process, &error), "signal") == SIGUSR1);
  sandlock_process_free(process);
}

static void terminal(void) {
  sandlock_process* process = sandlock_spawn(
      fresh(NONE), shell("read x; stty size; exec sleep 600", OPTIONS("terminal", "5x6")), &error);
  CHECK(sandlock_process_resize(process, 30, 100, &error) == 0);
  CHECK(write(sandlock_process_take(process, 0, &error), "\n", 1) == 1);
  expect_output(sandlock_process_take(process, 1, &error), "30 100");
  CHECK(sandlock_process_end(process, 0, &error) == 0);
  CHECK(has_text(sandlock_process_wait(process, &error), "reason", "killed"));
}

static void lasts(void) {
  sandlock_sandbox* sandbox =
      sandlock_sandbox_start(policy_of(OPTIONS("workdir", ".", "max_memory", "1G")), "box", &error);
  CHECK(strcmp(sandlock_sandbox_name(sandbox), "box") == 0);
  CHECK(sandlock_sandbox_warning(sandbox, 0) == NULL);
  sandlock_sandbox* guest = sandlock_sandbox_connect("box", &error);
  CHECK(sandlock_run(guest, shell("echo >made", NONE), &error));
  sandlock_sandbox_free(guest);

  sandlock_process* process = sandlock_spawn(sandbox, shell("exec sleep 600", NONE), &error);
  const int pid = sandlock_process_pid(process);
  CHECK(pid > 0 && kill(pid, 0) == 0);
  sandlock_process_free(process);
  CHECK(kill(pid, 0) != 0);

  CHECK(access("made", F_OK) != 0);
  CHECK(sandlock_sandbox_close(sandbox, 1, &error) && access("made", F_OK) == 0);
  sandlock_sandbox_free(sandbox);
}

static void names(void) {
  puts(sandlock_version());
  for (size_t at = 0; sandlock_option_name(at) != NULL; ++at) puts(sandlock_option_name(at));
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*play)(void);
  } scenes[] = {{"captures", captures}, {"confines", confines}, {"refuses", refuses},
                {"streams", streams},   {"terminal", terminal}, {"lasts", lasts},
                {"names", names}};
  for (size_t at = 0; argc == 2 && at < sizeof scenes / sizeof *scenes; ++at) {
    if (strcmp(argv[1], scenes[at].name) != 0) continue;
    scenes[at].play();
    return 0;
  }
  return 2;
}
