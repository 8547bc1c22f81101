"""Faults and load, for longer than a test may take."""
