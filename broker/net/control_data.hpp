// The control messages (cmsg) that the workload passes to sendmsg.
#pragma once

#include <functional>
#include <string>

namespace sandlock::broker {

// Makes `control` fit to be sent by the broker. `take_fd` turns one of the workload's descriptors
// into one of ours. Throws CallError for a message that is malformed, or not known to be harmless.
void translate_control_data(std::string& control, const std::function<int(int)>& take_fd);

}  // namespace sandlock::broker
