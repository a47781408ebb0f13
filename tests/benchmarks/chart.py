"""Draws the medians in the files that `move --json` wrote. Needs the extra `charts`."""

import argparse
import statistics
from pathlib import Path

import matplotlib.pyplot as plt
import orjson

TOOLS = {"clusterctl": "clusterctl move", "pivot": "pivot move", "floor": "the writes alone"}


def draw(axes, title, runs):
    tools = [tool for tool in TOOLS if tool in runs]
    totals, freezes = (
        [statistics.median(run[figure] for run in runs[tool]) for tool in tools]
        for figure in ("total", "freeze")
    )
    names = [TOOLS[tool] for tool in tools]
    bars = axes.barh(names, totals, color="#b8c7d9", label="Total")
    axes.barh(names, freezes, color="#c2410c", label="Of which the fleet is paused")
    labels = [f"{t:.0f} s, paused {f:.1f} s" for t, f in zip(totals, freezes, strict=True)]
    axes.bar_label(bars, labels, padding=4)
    axes.set_title(title, loc="left")
    axes.set_xlim(0, max(totals) * 1.35)
    axes.invert_yaxis()
    axes.set_xticks([])
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", type=Path, help="an .svg or .png to write")
    parser.add_argument("panels", nargs="+", metavar="TITLE=FILE")
    given = parser.parse_args()
    plt.rcParams |= {"svg.hashsalt": "pivot", "font.size": 10}
    count = len(given.panels)
    figure, rows = plt.subplots(
        count, figsize=(8, 0.4 + 1.5 * count), layout="constrained", squeeze=False
    )
    for [axes], panel in zip(rows, given.panels, strict=True):
        title, _, file = panel.rpartition("=")
        draw(axes, title, orjson.loads(Path(file).read_bytes()))
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.savefig(given.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
