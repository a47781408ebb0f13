"""Keeps a paused copy of a fleet, and fails over to it: sync, failover, release, fence."""
