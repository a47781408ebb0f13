"""Reads both clusters into a plan, and performs its steps: copy, pause and delete."""
