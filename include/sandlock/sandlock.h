/* The C API. Build with `pkg-config --cflags --libs sandlock`.
 *
 * A program built against it runs with every later libsandlock_c.so.1: types are opaque, options
 * and result fields go by name, and functions are only ever added.
 *
 * A function that takes `error` returns -1 or NULL when it fails, and then sets `*error` unless
 * `error` is NULL. Every object is freed by its own function, which accepts NULL. Any thread may
 * use a sandbox or a process; a policy or a command must not change while another thread uses it.
 */
#ifndef SANDLOCK_SANDLOCK_H
#define SANDLOCK_SANDLOCK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises when functions are added. Those of version N have the symbol version SANDLOCK_N. */
#define SANDLOCK_API_VERSION 1

typedef struct sandlock_error sandlock_error;
typedef struct sandlock_policy sandlock_policy;
typedef struct sandlock_command sandlock_command;
typedef struct sandlock_sandbox sandlock_sandbox;
typedef struct sandlock_process sandlock_process;
typedef struct sandlock_result sandlock_result;

/* The library's release, as in "0.1.0". */
const char* sandlock_version(void);

/* Errors. A program that fails, is missing or times out gives a result, and no error. */

#define SANDLOCK_ERROR_POLICY 1  /* the request is wrong, or cannot be enforced; nothing was run */
#define SANDLOCK_ERROR_SANDBOX 2 /* a sandbox could not be set up, found, reached or committed */

int sandlock_error_kind(const sandlock_error* error);
/* It never holds a command's arguments or environment. */
const char* sandlock_error_message(const sandlock_error* error);
void sandlock_error_free(sandlock_error* error);

/* Policies. */

sandlock_policy* sandlock_policy_new(sandlock_error** error);
/* `name` is an option such as "fs_writable", or "profile" or "profile_file". `value` is written as
 * on the command line, and a switch is "true" or "false". Each call adds to a list. */
int sandlock_policy_set(sandlock_policy* policy, const char* name, const char* value,
                        sandlock_error** error);
void sandlock_policy_free(sandlock_policy* policy);
/* The name of each option in turn, and NULL after the last. */
const char* sandlock_option_name(size_t index);

/* Commands. By default one reads nothing, and its output is captured. */

/* `argv` ends with NULL. */
sandlock_command* sandlock_command_new(const char* const* argv, sandlock_error** error);
/* "env"                        "KEY=VALUE"; each call adds one
 * "cwd"                        a folder
 * "timeout", "max_cpu_time"    a duration, as in "30s"
 * "capture_limit"              a size, as in "1M", for each stream
 * "stdin", "stdout", "stderr"  "inherit", "pipe", "null", "capture" or "fd:N"
 * "terminal"                   "ROWSxCOLS": a PTY of its own, in place of the three streams */
int sandlock_command_set(sandlock_command* command, const char* name, const char* value,
                         sandlock_error** error);
/* All of its stdin. The bytes are copied. */
int sandlock_command_set_input(sandlock_command* command, const void* data, size_t size,
                               sandlock_error** error);
void sandlock_command_free(sandlock_command* command);

/* Sandboxes. One ends at the latest with the process that started it. `name` may be NULL. */

/* Starts nothing: each command gets a fresh sandbox, which ends with it. */
sandlock_sandbox* sandlock_sandbox_per_command(const sandlock_policy* policy, const char* name,
                                               sandlock_error** error);
/* Starts one that stays up and serves every command. */
sandlock_sandbox* sandlock_sandbox_start(const sandlock_policy* policy, const char* name,
                                         sandlock_error** error);
/* A live sandbox of this user, however it was started. It outlives the handle. */
sandlock_sandbox* sandlock_sandbox_connect(const char* name, sandlock_error** error);
const char* sandlock_sandbox_name(const sandlock_sandbox* sandbox);
/* What the supervisor said of the policy at the start, each in turn, and NULL after the last. */
const char* sandlock_sandbox_warning(const sandlock_sandbox* sandbox, size_t index);
/* Ends a lasting one, and returns once nothing is left. `success` chooses the policy's on_exit
 * over its on_error. */
sandlock_result* sandlock_sandbox_close(sandlock_sandbox* sandbox, int success,
                                        sandlock_error** error);
/* Kills one that was started here and not closed, which counts as a failure. */
void sandlock_sandbox_free(sandlock_sandbox* sandbox);

/* Running. The command may be freed or used again once these return. */

sandlock_result* sandlock_run(sandlock_sandbox* sandbox, const sandlock_command* command,
                              sandlock_error** error);
/* Returns once the program is executed, or has failed to be. */
sandlock_process* sandlock_spawn(sandlock_sandbox* sandbox, const sandlock_command* command,
                                 sandlock_error** error);

/* 0 if the program could not be executed. */
int sandlock_process_pid(const sandlock_process* process);
/* Hands over our end of the pipe of stream 0, 1 or 2. A terminal is 0 and 1. It is non-blocking,
 * and yours to close. Take each pipe before a wait or a poll, which close or drain the others. */
int sandlock_process_take(sandlock_process* process, int stream, sandlock_error** error);
/* To the command's process group. */
int sandlock_process_signal(sandlock_process* process, int signal, sandlock_error** error);
int sandlock_process_resize(sandlock_process* process, int rows, int cols, sandlock_error** error);
/* Begins to end its whole tree: SIGTERM, and SIGKILL after `grace_ms`, or after the policy's grace
 * if that is -1. It does not wait. */
int sandlock_process_end(sandlock_process* process, int64_t grace_ms, sandlock_error** error);
sandlock_result* sandlock_process_wait(sandlock_process* process, sandlock_error** error);
/* For event loops: readable when sandlock_process_poll has work to do. It stays ours. */
int sandlock_process_fd(const sandlock_process* process, sandlock_error** error);
/* 1 if it has ended, so that sandlock_process_wait returns at once; else 0. */
int sandlock_process_poll(sandlock_process* process, sandlock_error** error);
/* Kills the tree of one that still runs, and waits for that. */
void sandlock_process_free(sandlock_process* process);

/* Results. What these return lives as long as the result. */

/* "success", "exit_code", "signal", "status", "wall_ms", "cpu_ms", "peak_memory_bytes",
 * "stdout_truncated" or "stderr_truncated". INT64_MIN for any other name. */
int64_t sandlock_result_number(const sandlock_result* result, const char* name);
/* "stdout", "stderr", "reason", "error", "workspace", or "json" for the line of --status-fd, which
 * has the denials, changes and warnings too. The text ends with a NUL, and output may hold more;
 * `size` may be NULL. NULL for any other name. */
const char* sandlock_result_text(const sandlock_result* result, const char* name, size_t* size);
void sandlock_result_free(sandlock_result* result);

#ifdef __cplusplus
}
#endif

#endif
