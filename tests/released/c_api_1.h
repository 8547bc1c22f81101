/* What version 1 of the C API declares. It never changes. */
typedef struct sandlock_error sandlock_error;
typedef struct sandlock_policy sandlock_policy;
typedef struct sandlock_command sandlock_command;
typedef struct sandlock_sandbox sandlock_sandbox;
typedef struct sandlock_process sandlock_process;
typedef struct sandlock_result sandlock_result;
const char* sandlock_version(void);
#define SANDLOCK_ERROR_POLICY 1
#define SANDLOCK_ERROR_SANDBOX 2
int sandlock_error_kind(const sandlock_error* error);
const char* sandlock_error_message(const sandlock_error* error);
void sandlock_error_free(sandlock_error* error);
sandlock_policy* sandlock_policy_new(sandlock_error** error);
int sandlock_policy_set(sandlock_policy* policy, const char* name, const char* value,
                        sandlock_error** error);
void sandlock_policy_free(sandlock_policy* policy);
const char* sandlock_option_name(size_t index);
sandlock_command* sandlock_command_new(const char* const* argv, sandlock_error** error);
int sandlock_command_set(sandlock_command* command, const char* name, const char* value,
                         sandlock_error** error);
int sandlock_command_set_input(sandlock_command* command, const void* data, size_t size,
                               sandlock_error** error);
void sandlock_command_free(sandlock_command* command);
sandlock_sandbox* sandlock_sandbox_per_command(const sandlock_policy* policy, const char* name,
                                               sandlock_error** error);
sandlock_sandbox* sandlock_sandbox_start(const sandlock_policy* policy, const char* name,
                                         sandlock_error** error);
sandlock_sandbox* sandlock_sandbox_connect(const char* name, sandlock_error** error);
const char* sandlock_sandbox_name(const sandlock_sandbox* sandbox);
const char* sandlock_sandbox_warning(const sandlock_sandbox* sandbox, size_t index);
sandlock_result* sandlock_sandbox_close(sandlock_sandbox* sandbox, int success,
                                        sandlock_error** error);
void sandlock_sandbox_free(sandlock_sandbox* sandbox);
sandlock_result* sandlock_run(sandlock_sandbox* sandbox, const sandlock_command* command,
                              sandlock_error** error);
sandlock_process* sandlock_spawn(sandlock_sandbox* sandbox, const sandlock_command* command,
                                 sandlock_error** error);
int sandlock_process_pid(const sandlock_process* process);
int sandlock_process_take(sandlock_process* process, int stream, sandlock_error** error);
int sandlock_process_signal(sandlock_process* process, int signal, sandlock_error** error);
int sandlock_process_resize(sandlock_process* process, int rows, int cols, sandlock_error** error);
int sandlock_process_end(sandlock_process* process, int64_t grace_ms, sandlock_error** error);
sandlock_result* sandlock_process_wait(sandlock_process* process, sandlock_error** error);
int sandlock_process_fd(const sandlock_process* process, sandlock_error** error);
int sandlock_process_poll(sandlock_process* process, sandlock_error** error);
void sandlock_process_free(sandlock_process* process);
int64_t sandlock_result_number(const sandlock_result* result, const char* name);
const char* sandlock_result_text(const sandlock_result* result, const char* name, size_t* size);
void sandlock_result_free(sandlock_result* result);
