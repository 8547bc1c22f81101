"""What sandlock raises. No message holds a command's arguments or environment."""


class SandlockError(Exception):
    """The base of the others."""


class PolicyError(SandlockError, ValueError):
    """The request is wrong, or this host cannot enforce it. Nothing was run."""


class SandboxError(SandlockError, RuntimeError):
    """A sandbox could not be set up, found, reached or settled."""
