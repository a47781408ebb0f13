"""Runs the steps of a handover under trio, keeps its journal and locks, and emits events."""
