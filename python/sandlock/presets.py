"""A module of multikernel/sandlock that this package lacks."""

from ._lacking import describe

raise ImportError(describe(__name__))
