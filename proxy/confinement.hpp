#pragma once

namespace sandlock::proxy {

// From then on this process can open no file and no socket, and start no program. It can only use
// the descriptors that it has or is sent. Throws SandboxError.
void confine_proxy();

}  // namespace sandlock::proxy
