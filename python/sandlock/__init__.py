"""Run commands in a rootless Linux sandbox.

>>> Sandbox(fs_writable=["."]).run(["make"], timeout=60).success
True
"""

from ._access import AccessRequest, Answer
from ._command import StdioMode
from ._image import Image, ImageConfig, pull_image
from ._native import DEFAULT_CAPTURE_LIMIT, landlock_abi_version, list_profiles
from ._native import VERSION as __version__
from ._policy import BranchAction, Protection
from ._process import Process, Terminal
from ._results import Change, Denial, DryRunResult, ExitReason, Foreground, Result, SandboxInfo
from ._runner import Pipeline, Stage
from ._sandbox import ConnectedSandbox, Sandbox, confine, connect, list_sandboxes, load_profile
from .exceptions import PolicyError, SandboxError, SandlockError

__all__ = [
    "DEFAULT_CAPTURE_LIMIT",
    "AccessRequest",
    "Answer",
    "BranchAction",
    "Change",
    "ConnectedSandbox",
    "Denial",
    "DryRunResult",
    "ExitReason",
    "Foreground",
    "Image",
    "ImageConfig",
    "Pipeline",
    "PolicyError",
    "Process",
    "Protection",
    "Result",
    "Sandbox",
    "SandboxError",
    "SandboxInfo",
    "SandlockError",
    "Stage",
    "StdioMode",
    "Terminal",
    "__version__",
    "confine",
    "connect",
    "landlock_abi_version",
    "list_profiles",
    "list_sandboxes",
    "load_profile",
    "pull_image",
]
