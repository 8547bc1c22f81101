// The same bytes as a socket address, and as the control messages of a sendmsg.
#include <sys/socket.h>

#include <cstring>

#include "broker/net/address.hpp"
#include "broker/net/control_data.hpp"
#include "support/fuzz.hpp"

namespace {

using namespace sandlock::broker;

constexpr int kTaken = 0x7a7a7a7a;

void as_address(std::string_view bytes) {
  Address address{.size = static_cast<socklen_t>(std::min(bytes.size(), sizeof(sockaddr_storage)))};
  bytes.copy(reinterpret_cast<char*>(&address.storage), address.size);
  if (address.family() == AF_UNIX) {
    const std::string name = address.unix_name();
    must(bytes.substr(sizeof(sa_family_t)).starts_with(name));
    return;
  }
  // What the broker connects to is what it has judged.
  const sandlock::Endpoint judged = address.endpoint();
  must(Address::inet(address.family(), judged).endpoint() == judged);
  must(sandlock::IpAddress::parse(judged.ip.text()) == judged.ip);
}

// Walked as the kernel does, it must name no descriptor of the broker's but those that were taken.
void as_control_data(std::string control) {
  translate_control_data(control, [](int) { return kTaken; });
  cmsghdr item{};
  for (size_t at = 0; at + sizeof item <= control.size(); at += CMSG_ALIGN(item.cmsg_len)) {
    std::memcpy(&item, &control[at], sizeof item);
    must(item.cmsg_len >= sizeof item && item.cmsg_len <= control.size() - at);
    if (item.cmsg_level != SOL_SOCKET || item.cmsg_type != SCM_RIGHTS) continue;
    for (size_t offset = sizeof item; offset + sizeof(int) <= item.cmsg_len;
         offset += sizeof(int)) {
      must(std::memcmp(&control[at + offset], &kTaken, sizeof kTaken) == 0);
    }
  }
}

template <class Check>
bool is_accepted(const Check& check) {
  try {
    check();
    return true;
  } catch (const CallError& refusal) {
    must(refusal.error > 0);
    return false;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  const std::string bytes(as_text(data, size));
  is_accepted([&] { as_address(bytes); });
  is_accepted([&] { as_control_data(bytes); });
  return 0;
}
