"""The names that multikernel/sandlock keeps in this module."""

from typing import TYPE_CHECKING

from . import BranchAction, Change, Image, ImageConfig, Process, Sandbox, StdioMode, parse_ports
from ._lacking import refuse_import

__all__ = [
    "BranchAction",
    "Change",
    "Image",
    "ImageConfig",
    "Process",
    "Sandbox",
    "StdioMode",
    "parse_ports",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        refuse_import(__name__, name)
