// The sub-commands. Each returns the exit status, or throws.
#pragma once

#include "cli/parser.hpp"

namespace sandlock::cli {

int run_command(const Arguments& arguments);
int start_command(const Arguments& arguments);
int supervise_command(const Arguments& arguments);
int exec_command(const Arguments& arguments);
int attach_command(const Arguments& arguments);

int list_command(const Arguments& arguments);
int inspect_command(const Arguments& arguments);
int stats_command(const Arguments& arguments);
int ports_command(const Arguments& arguments);
int publish_command(const Arguments& arguments);
int signal_command(const Arguments& arguments);
int kill_command(const Arguments& arguments);
int pause_command(const Arguments& arguments);
int resume_command(const Arguments& arguments);
int wait_command(const Arguments& arguments);
int logs_command(const Arguments& arguments);
int events_command(const Arguments& arguments);
int allow_command(const Arguments& arguments);
int revoke_command(const Arguments& arguments);
int approve_command(const Arguments& arguments);
int check_command(const Arguments& arguments);

int learn_command(const Arguments& arguments);
int profile_list_command(const Arguments& arguments);
int profile_show_command(const Arguments& arguments);
int profile_delete_command(const Arguments& arguments);
int complete_command(const Arguments& arguments);

int diff_command(const Arguments& arguments);
int commit_command(const Arguments& arguments);
int discard_command(const Arguments& arguments);
int snapshot_command(const Arguments& arguments);
int image_pull_command(const Arguments& arguments);
int image_list_command(const Arguments& arguments);
int image_remove_command(const Arguments& arguments);
int prune_command(const Arguments& arguments);
int serve_command(const Arguments& arguments);
int mcp_command(const Arguments& arguments);

}  // namespace sandlock::cli
