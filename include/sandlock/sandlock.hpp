// The whole public interface.
#pragma once

#include "sandlock/access.hpp"
#include "sandlock/command.hpp"
#include "sandlock/error.hpp"
#include "sandlock/outcome.hpp"
#include "sandlock/policy.hpp"
#include "sandlock/process.hpp"
#include "sandlock/profile.hpp"
#include "sandlock/sandbox.hpp"
#include "sandlock/self.hpp"
