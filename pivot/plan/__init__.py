"""Findings, and the steps of a handover as a DAG. Everything here is decided without I/O."""
