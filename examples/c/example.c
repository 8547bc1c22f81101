/* cc example.c $(pkg-config --cflags --libs sandlock) */
#include <poll.h>
#include <sandlock/sandlock.h>
#include <stdio.h>
#include <stdlib.h>

static sandlock_error* error;

static void require(int ok) {
  if (ok) return;
  fprintf(stderr, "%s\n", sandlock_error_message(error));
  exit(1);
}

static sandlock_command* shell(const char* line) {
  const char* argv[] = {"sh", "-c", line, NULL};
  sandlock_command* command = sandlock_command_new(argv, &error);
  require(command != NULL);
  return command;
}

int main(void) {
  sandlock_policy* policy = sandlock_policy_new(&error);
  require(policy != NULL);
  require(sandlock_policy_set(policy, "max_memory", "256M", &error) == 0);
  sandlock_sandbox* sandbox = sandlock_sandbox_start(policy, NULL, &error);
  require(sandbox != NULL);
  sandlock_policy_free(policy);

  /* A captured run. */
  sandlock_command* command = shell("tr a-z A-Z");
  require(sandlock_command_set_input(command, "hello\n", 6, &error) == 0);
  sandlock_result* result = sandlock_run(sandbox, command, &error);
  require(result != NULL);
  printf("captured: %s", sandlock_result_text(result, "stdout", NULL));
  sandlock_result_free(result);
  sandlock_command_free(command);

  /* A timeout, awaited as an event loop would. */
  command = shell("sleep 60");
  require(sandlock_command_set(command, "timeout", "200ms", &error) == 0);
  sandlock_process* process = sandlock_spawn(sandbox, command, &error);
  require(process != NULL);
  struct pollfd ready = {sandlock_process_fd(process, &error), POLLIN, 0};
  require(ready.fd >= 0);
  while (sandlock_process_poll(process, NULL) == 0) poll(&ready, 1, -1);
  result = sandlock_process_wait(process, &error);
  require(result != NULL);
  printf("ended by: %s\n", sandlock_result_text(result, "reason", NULL));
  sandlock_result_free(result);
  sandlock_process_free(process);
  sandlock_command_free(command);

  result = sandlock_sandbox_close(sandbox, 1, &error);
  require(result != NULL);
  sandlock_result_free(result);
  sandlock_sandbox_free(sandbox);
  return 0;
}
