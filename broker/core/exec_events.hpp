// The record of each program that the workload executes.
#pragma once

#include <string>

#include "broker/core/call.hpp"

namespace sandlock::broker {

bool is_exec(const Call& call);
// For a call to exec that is about to run the file at `path`.
void record_exec(const Call& call, const std::string& path);

}  // namespace sandlock::broker
