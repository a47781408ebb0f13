"""Tells which tests start a server, and stops any other from starting a control plane."""

import contextlib
import functools
import inspect
import types
from pathlib import Path

import pytest

# A sandbox looks here first for its programs, also in a process that a test has started.
_REFUSING_PROGRAMS = Path(__file__).with_name("no_servers")
_STARTERS = {"start_planes", "s3_server", "scraping", "follow"}


def needs_servers(item):
    """Whether the test or one of its fixtures names a starter, itself or through helpers."""
    fixtures = item._fixtureinfo.name2fixturedefs.values()
    return any(map(_starts_server, [item.function, *(each[-1].func for each in fixtures)]))


@contextlib.contextmanager
def no_control_planes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBEBUILDER_ASSETS", str(_REFUSING_PROGRAMS))
        yield


@functools.cache
def _starts_server(function):
    waiting, seen = [function], set()
    while waiting:
        function = inspect.unwrap(waiting.pop())
        if function in seen or not function.__module__.startswith("tests."):
            continue
        seen.add(function)
        names = set(_names(function.__code__))
        if names & _STARTERS:
            return True
        waiting += filter(inspect.isfunction, map(function.__globals__.get, names))
    return False


def _names(code):
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
