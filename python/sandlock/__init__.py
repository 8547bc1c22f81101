"""Run commands in a rootless Linux sandbox.

>>> Sandbox(fs_writable=["."]).run(["make"], timeout=60).success
True
"""

from typing import TYPE_CHECKING

from ._access import AccessRequest, Answer
from ._aliases import min_landlock_abi, parse_ports
from ._command import StdioMode
from ._image import Image, ImageConfig, pull_image
from ._lacking import refuse_import as _refuse_import
from ._live import ConnectedSandbox, connect, list_sandboxes
from ._native import DEFAULT_CAPTURE_LIMIT, landlock_abi_version, list_profiles
from ._native import VERSION as __version__
from ._pipeline import Gather, GatherPipeline, NamedStage, Pipeline, Stage
from ._policy import BranchAction, Protection
from ._process import Process, Terminal
from ._results import Change, Denial, DryRunResult, ExitReason, Foreground, Result, SandboxInfo
from ._sandbox import Sandbox, confine, load_profile
from .exceptions import (
    BranchConflictError,
    BranchError,
    ChildError,
    ConfinementError,
    ForkError,
    LandlockUnavailableError,
    MemoryProtectError,
    NotifError,
    PolicyError,
    SandboxError,
    SandlockError,
    SeccompError,
)
from .inputs import inputs

__all__ = [
    "DEFAULT_CAPTURE_LIMIT",
    "AccessRequest",
    "Answer",
    "BranchAction",
    "BranchConflictError",
    "BranchError",
    "Change",
    "ChildError",
    "ConfinementError",
    "ConnectedSandbox",
    "Denial",
    "DryRunResult",
    "ExitReason",
    "Foreground",
    "ForkError",
    "Gather",
    "GatherPipeline",
    "Image",
    "ImageConfig",
    "LandlockUnavailableError",
    "MemoryProtectError",
    "NamedStage",
    "NotifError",
    "Pipeline",
    "PolicyError",
    "Process",
    "Protection",
    "Result",
    "Sandbox",
    "SandboxError",
    "SandboxInfo",
    "SandlockError",
    "SeccompError",
    "Stage",
    "StdioMode",
    "Terminal",
    "__version__",
    "confine",
    "connect",
    "inputs",
    "landlock_abi_version",
    "list_profiles",
    "list_sandboxes",
    "load_profile",
    "min_landlock_abi",
    "parse_ports",
    "pull_image",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "sandbox":  # which multikernel/sandlock imports at once
            from importlib import import_module

            return import_module(".sandbox", __name__)
        _refuse_import(__name__, name)
