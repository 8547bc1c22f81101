// Checks of single values. Each throws PolicyError.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

namespace sandlock {

// What --allow-degraded and --disable take.
inline constexpr std::array<std::string_view, 6> kProtectionNames{
    "fs-refer",     "fs-truncate",  "net-tcp",
    "fs-ioctl-dev", "signal-scope", "abstract-unix-socket-scope"};

void check_protection(std::string_view name);
void check_syscall_group(std::string_view name);
void check_variable(std::string_view assignment);
void check_home_file(std::string_view assignment);
void check_identity(std::string_view number);
void check_count(std::string_view number);
void check_above_zero(std::string_view size);
void check_net_allow(std::string_view rule);
void check_net_deny(std::string_view rule);
void check_ports(std::string_view ports);
void check_image(std::string_view reference);
void check_port(std::string_view number);
void check_publication(std::string_view ports);
void check_some_time(std::string_view duration);
void check_cpu_percent(std::string_view number);
void check_secret(std::string_view rule);
void check_credential(std::string_view declaration);
void check_http_rule(std::string_view rule);
void check_http_auth(std::string_view rule);

// /lib64 and its kin, which may be granted where they do not exist.
bool is_architecture_folder(std::string_view path);

// A name is safe as a file name, a host name and a word in a shell.
void check_sandbox_name(std::string_view name);
void check_argv(std::span<const std::string> argv);

struct MountRequest {
  std::string inside;
  std::string host;
  bool read_only = false;
};

MountRequest parse_mount(std::string_view text);

}  // namespace sandlock
