// Any bytes are refused with a PolicyError or read as a profile, which can be written and added to.
#include <cstdint>
#include <cstdlib>

#include "base/text.hpp"
#include "policy/profile/document.hpp"
#include "policy/profile/encoding.hpp"
#include "policy/profile/expand.hpp"
#include "policy/profile/profile.hpp"
#include "policy/profile/writer.hpp"
#include "sandlock/error.hpp"

namespace {

using namespace sandlock;
using namespace sandlock::profile;

// Not profile::load, which would read and make the files that the input names.
Policy policy_of(const Document& document) {
  Policy policy;
  for (const Setting& setting : document.settings) {
    const std::string value = setting.expands ? expand(setting.value).text : setting.value;
    setting.option->set(policy, setting.prefix + value);
  }
  return policy;
}

void require(bool condition) {
  if (!condition) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  require(expand(unexpandable(bytes)).text == bytes);
  std::string text;
  std::string written;
  Policy policy;
  try {
    text = decode_text(bytes, "input");
    policy = policy_of(read_document(text, "input"));
    written = to_toml(policy);
  } catch (const PolicyError& error) {
    require(escape(error.what()) == error.what());
    return 0;
  }
  require(policy_of(read_document(written, "written")) == policy);
  text =
      add_entries(text, {{"filesystem.read", {"\"/added\""}}, {"network.local", {"true"}, false}});
  const Policy added = policy_of(read_document(text, "added"));
  require(added.net_local && added.fs_readable.size() == policy.fs_readable.size() + 1);
  return 0;
}
