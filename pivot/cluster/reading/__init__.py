"""Reads a cluster, or a stored copy of one, into a graph."""
