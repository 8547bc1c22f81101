#pragma once

#include <stdexcept>

namespace sandlock {

/// The base of everything that sandlock throws. Messages never hold a command's arguments or
/// environment.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The request is wrong, or this host cannot enforce it. Nothing was run.
class PolicyError : public Error {
 public:
  using Error::Error;
};

/// A sandbox could not be set up, found or reached.
class SandboxError : public Error {
 public:
  using Error::Error;
};

}  // namespace sandlock
