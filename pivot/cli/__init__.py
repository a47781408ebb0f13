"""The command line. Commands import what they need when they run, so that --help is quick."""

from pivot.cli.app import clusterctl_plugin, main

__all__ = ["clusterctl_plugin", "main"]
