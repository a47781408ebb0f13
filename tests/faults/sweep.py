"""Which stops the sweep tries. docs/contributing/testing.md describes the environment variables."""

import os
import random
import re

import pytest

# By scenario: the points that it has, those tried, and those that broke a promise.
TALLY = {}


def sort_of(write):
    """Writes that differ only in their object's kind or name are of one sort."""
    plural, _, subresource = write.resource.partition("/")
    if plural in ("secrets", "hardwaredata", "machines", "metal3machines", "metal3clusters"):
        plural = "member"
    return write.phase, write.side, write.method, plural, subresource


def chosen(points, scenario):
    wanted = os.environ.get("PIVOT_FAULT_POINTS", "1")
    shard = re.fullmatch(r"([1-9]\d*)/([1-9]\d*)", os.environ.get("PIVOT_FAULT_SHARD", "1/1"))
    if not shard or int(shard[1]) > int(shard[2]):
        pytest.exit("PIVOT_FAULT_SHARD must be like 2/4: the second of four shards.", 4)
    points = sorted(points)
    random.Random(f"{os.environ.get('PIVOT_FAULT_SEED', '1')} {scenario}").shuffle(points)
    if wanted == "sorts":
        points = sorted({sort_of(point): point for point in points}.values(), key=sort_of)
    elif wanted.isdecimal():
        points = points[: int(wanted)]
    elif wanted != "all":
        points = [point for point in points if wanted in str(point)]
    return points[int(shard[1]) - 1 :: int(shard[2])]
