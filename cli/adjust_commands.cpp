// `allow` and `revoke`.
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/live_sandbox.hpp"
#include "cli/output.hpp"
#include "policy/options.hpp"

namespace sandlock::cli {
namespace {

template <class Request>
int adjust(Parser& parser, const Arguments& arguments) {
  Policy rules;
  bool quiet = false;
  parser.flag("-q,--quiet", "Print no warnings", quiet);
  for (const std::string_view name : words(kAdjustableOptions)) {
    const Option* option = find_option(name);
    parser.option(option->flags, option->value_name, option->help,
                  [option, &rules](const std::string& text) { option->set(rules, text); });
  }
  const std::string name = parse_name(parser, arguments);
  const protocol::Message reply = ask(name, Request{as_rule_change(rules)});
  for (const std::string& warning : reply.expect<protocol::reply::Adjusted>().warnings) {
    if (!quiet) complain(warning);
  }
  return 0;
}

}  // namespace

int allow_command(const Arguments& arguments) {
  Parser parser("allow", "Add rules to a sandbox that was started with --adjustable.");
  return adjust<protocol::request::Allow>(parser, arguments);
}

int revoke_command(const Arguments& arguments) {
  Parser parser("revoke", "Take these rules from a sandbox that was started with --adjustable.");
  return adjust<protocol::request::Revoke>(parser, arguments);
}

}  // namespace sandlock::cli
