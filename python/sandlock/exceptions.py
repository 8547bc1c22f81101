"""What sandlock raises. No message holds a command's arguments or environment."""


class SandlockError(Exception):
    """The base of the others."""


class PolicyError(SandlockError, ValueError):
    """The request is wrong, or this host cannot enforce it. Nothing was run."""


class SandboxError(SandlockError, RuntimeError):
    """A sandbox could not be set up, found, reached or settled."""


class BranchError(SandboxError):
    """A workspace could not be committed or discarded."""


class BranchConflictError(BranchError):
    """What it changed was also changed outside. Nothing was written."""


class ConfinementError(SandboxError):
    """`confine` failed."""


class ConfinementRefusedError(ConfinementError, PolicyError):
    """`confine` was given a policy that it cannot enforce."""


# Nothing raises the rest. They let the `except` clauses of multikernel/sandlock's users stand.


class ForkError(SandboxError):
    pass


class ChildError(SandboxError):
    pass


class LandlockUnavailableError(ConfinementError):
    pass


class SeccompError(ConfinementError):
    pass


class NotifError(SeccompError):
    pass


class MemoryProtectError(SandlockError):
    pass
