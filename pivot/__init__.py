"""Hands a fleet's management objects from one Kubernetes cluster to another."""

__version__ = "0.1.0"
