"""Runs operations on schedules: configuration, Leases, state in the clusters, and HTTP."""
