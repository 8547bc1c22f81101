// The supervisor's own part of the events.
#pragma once

#include "broker/core/event_log.hpp"
#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"

namespace sandlock::supervisor {

// The file of --audit, made if need be. Throws PolicyError for one that a workload could write.
Fd open_audit_file(const Policy& policy);

// `is_late` says that the sandbox has been running unrecorded.
void record_start(broker::EventLog& events, const Policy& policy, bool is_late);
void record_limit(broker::EventLog& events, ExitReason cause, pid_t pid);
void record_end(broker::EventLog& events, const Outcome& outcome);

}  // namespace sandlock::supervisor
