"""Reads the exposition format, and finds Prometheus's programs."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parents[2]


class Scrape:
    def __init__(self, text):
        self.text = text.decode() if isinstance(text, bytes) else text
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def matching(self, metric, **labels):
        return [
            sample
            for sample in self.samples
            if sample.name == f"pivot_{metric}" and labels.items() <= sample.labels.items()
        ]

    def __call__(self, metric, **labels):
        """The sum of the series that have these labels, or None if there is none."""
        found = self.matching(metric, **labels)
        return sum(sample.value for sample in found) if found else None


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def promtool(*arguments, **options):
    command = [program("promtool"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
