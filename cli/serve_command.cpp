// The server is a program of its own, so that its libraries cost `sandlock run` nothing.
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/policy_flags.hpp"
#include "policy/handover.hpp"
#include "policy/http_rules.hpp"
#include "policy/net_rules.hpp"
#include "policy/options.hpp"

namespace sandlock::cli {
namespace {

constexpr std::uint16_t kDefaultPort = 7382;
constexpr const char* kNoTls = "--insecure-no-tls";

// The server's own options that are plain text.
struct TextOption {
  std::string_view flag;
  std::string_view value_name;
  std::string_view help;
  std::string_view setting;
};

constexpr auto kTextOptions = std::to_array<TextOption>({
    {"--key-file", "PATH", "Read the API key from a file, not from E2B_API_KEY", "key_file"},
    {"--template", "NAME=IMAGE|SNAPSHOT", "Offer an image or a snapshot; repeatable", "template"},
    {"--tls-cert", "PATH", "Serve HTTPS, with this certificate", "tls_cert"},
    {"--tls-key", "PATH", "The certificate's key", "tls_key"},
    {"--domain", "NAME", "The name under which sandboxes' ports get theirs (localhost)", "domain"},
    {"--access-log", "PATH", "Append a line of JSON for each request; - is stderr", "access_log"},
});

void check_exposure(const Parser& parser, bool is_local, bool waives_tls) {
  const bool has_tls = parser.was_typed("--tls-cert");
  if (has_tls != parser.was_typed("--tls-key")) {
    throw PolicyError("--tls-cert and --tls-key go together; give both, or neither");
  }
  if (waives_tls && has_tls) throw PolicyError(cat("give --tls-cert or ", kNoTls, ", not both"));
  if (is_local) return;
  if (!parser.was_typed("--key-file")) {
    throw PolicyError("other machines may reach that --host, so give the key with --key-file");
  }
  if (!has_tls && !waives_tls) {
    throw PolicyError(
        cat("the key would cross the network as plain text; give --tls-cert and "
            "--tls-key, or ",
            kNoTls));
  }
}

void check_preparing(const Parser& parser) {
  std::vector<std::string_view> flags{"--host", "--port", kNoTls};
  for (const TextOption& option : kTextOptions) flags.push_back(option.flag);
  for (const std::string_view flag : flags) {
    if (parser.was_typed(flag)) throw PolicyError(cat("--prepare starts no server; drop ", flag));
  }
}

}  // namespace

int serve_command(const Arguments& arguments) {
  Handover settings;
  settings.add("port", cat(kDefaultPort));

  bool is_local = true;
  bool waives_tls = false;
  bool prepares = false;
  Parser parser("serve", "Run sandboxes for the E2B SDKs");
  parser.flag("--prepare", "Make the template that run_code needs, and exit", prepares);
  parser.option("--port", "N", cat("The port (", kDefaultPort, "); 0 picks a free one"),
                [&](const std::string& text) {
                  const auto port = to_number<std::uint16_t>(text);
                  if (!port) throw PolicyError(quote(text) + " is not a port from 0 to 65535");
                  settings.add("port", cat(*port));
                });
  parser.option("--host", "ADDRESS", "Listen there (127.0.0.1)", [&](const std::string& text) {
    const auto address = IpAddress::parse(text);
    if (!address) throw PolicyError(quote(text) + " is not an address, such as 0.0.0.0 or ::");
    is_local = address->is_loopback();
    settings.add("host", text);
  });
  for (const TextOption& option : kTextOptions) {
    parser.option(option.flag, option.value_name, option.help, [&](const std::string& text) {
      if (text.empty()) throw PolicyError("the value is empty");
      settings.add(option.setting, text);
    });
  }
  parser.flag(kNoTls, "Serve plain HTTP, though --host is not loopback", waives_tls);
  const PolicyFlags flags(parser);
  parser.parse(arguments);
  if (prepares) {
    check_preparing(parser);
    settings.add("prepare", "true");
  }
  check_exposure(parser, is_local, waives_tls);

  Arguments profile_command;
  Policy policy = flags.resolve(profile_command);
  if (policy.net_allow_bind.empty()) policy.net_allow_bind = ports_opened_by_denials(policy);
  if (!parser.was_typed("--net-private")) policy.net_private = !policy.net_local;
  validate_policy(policy);
  if (policy.workspace) {
    throw PolicyError("only one sandbox can go on in --workspace; snapshot it, and use --from");
  }
  settings.exec("sandlock-serve", policy);
}

}  // namespace sandlock::cli
