"""Whole operations and their options: all that the command line and the daemon call."""
