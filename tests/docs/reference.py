"""Writes the files that are generated from the code. `make docs` runs it."""

import contextlib
import io
import json
from collections.abc import Iterator
from pathlib import Path

from prometheus_client import CollectorRegistry

from pivot.cli.app import app
from pivot.cli.arguments import commands_of
from pivot.cli.checks import every_check, ways_past
from pivot.cli.daemon import crds
from pivot.cli.help import help_of
from pivot.daemon import config, file_format
from pivot.daemon.resources.controller import MOST_JOBS_IN_A_NAMESPACE
from pivot.daemon.resources.definitions import FILE_ONLY
from pivot.files import edits, limits, provider_format, providers
from pivot.kube import kubeconfig, sender
from pivot.plan import epochs
from pivot.providers import load_rules
from pivot.providers.model import Control
from pivot.providers.references import Relation
from pivot.snapshots.store import archive, keys, tarball
from pivot.telemetry.metrics import Metrics

ROOT = Path(__file__).parents[2]
GENERATED = "<!-- Generated from the code by `make docs`. -->"


def table(heads, rows):
    def row(cells):
        cleaned = (" ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(cleaned)} |"

    return "\n".join([row(heads), "|---" * len(heads) + "|", *map(row, rows)])


def commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "No command prompts. Results go to stdout, and progress to stderr. Flags are spelt as for "
        "kubectl, and durations like `90s` or `1h30m`. `NO_COLOR` turns colour off."
    )
    meanings = ["Done", "Stopped part way. The message says what to run"]
    meanings += ["Wrong usage or configuration", "Refused, with nothing changed"]
    yield table(["Exit code", "Meaning"], enumerate(meanings))
    of_move = {row for rows in help_of(app, ["move"]).sections.values() for row in rows}
    for path in sorted(_paths(app, ()), key=lambda each: each != ("move",)):
        usage, paragraphs, sections = help_of(app, path)
        rows = [row for rows in sections.values() for row in rows]
        own = [row for row in rows if path == ("move",) or row not in of_move]
        yield from (f"## {' '.join(path)}", f"`{usage}`", *paragraphs)
        if own:
            yield table(["Flag", "Meaning"], ((f"`{label}`", text) for label, text in own))
        if shared := [_flag(label) for label, text in rows if (label, text) not in own]:
            yield f"As for [move](#move): {', '.join(shared)}."


def _paths(group, path):
    for name in sorted(commands_of(group)):
        if group[name].show and commands_of(group[name]):
            yield from _paths(group[name], (*path, name))
        elif group[name].show:
            yield (*path, name)


def _flag(label):
    return next(f"`{word}`" for word in label.split() if word.startswith("--"))


def checks() -> Iterator[str]:
    yield "# Checks"
    yield (
        "Every finding has the id of its check, and `pivot explain ID` prints its entry. "
        "`--allow ID` overrides an error, and `--allow ID=KIND/NAME` does so for some objects."
    )
    for check in every_check().values():
        yield from (f"## {check.id}", check.about, f"{check.remedy} {ways_past(check)}")


def configuration() -> Iterator[str]:
    daemon = file_format.FileKeys.model_json_schema(mode="serialization")
    yield "# Configuration"
    yield (
        "A list of one may be written as its item in the daemon's file. A key with no value is "
        "refused, so that a template's unset variable cannot widen a selection."
    )
    yield from _model("## The daemon's file", daemon)
    yield from _model("### A cluster", daemon["$defs"]["ClusterKeys"])
    yield "### A job"
    yield " ".join(
        f"A {action} needs {' and '.join(f'`{key}`' for key in required)}."
        for action, required in file_format.REQUIRED_OF.items()
    )
    rows = (
        (*row, _takers(key), "No" if key in FILE_ONLY else "Yes")
        for key, row in _keys(daemon["$defs"]["JobKeys"]).items()
    )
    yield table(["Key", "Meaning", "For", "In a PivotJob"], rows)
    for title, name in (
        ("### A hook", "HookKeys"),
        ("### Resources", "ResourcesKeys"),
        ("### A namespace of PivotJobs", "GrantKeys"),
        ("### A named key", "KeyKeys"),
    ):
        yield from _model(title, daemon["$defs"][name])
    patch = edits.PatchFile.model_json_schema()
    yield from _model("## The patch file", patch)
    for title, name in (("An edit", "_Edit"), ("A target", "_Target"), ("A step", "_Operation")):
        yield from _model(f"### {title}", patch["$defs"][name])
    provider = provider_format.ProviderFile.model_json_schema()
    yield from _model("## A provider file", provider)
    yield "In a path, `[]` or `*` matches every item, and `[example.com/a]` quotes a key."
    for title, name in (
        ("A kind", "Kind"),
        ("A pause", "Pause"),
        ("A reference", "Reference"),
        ("A selector", "Selects"),
        ("A test", "Ready"),
        ("A stored version", "StoredVersion"),
    ):
        yield from _model(f"### {title}", provider["$defs"][f"{name}Entry"])


def _model(title, schema):
    return title, table(["Key", "Meaning"], _keys(schema).values())


def _keys(schema):
    def meaning(key, described):
        parts = [described["description"]]
        if choices := described.get("enum"):
            parts.append(f"One of {', '.join(choices)}.")
        if key in schema.get("required", ()):
            parts.append("Required.")
        elif default := described.get("default"):
            parts.append(
                f"Default: `{default if isinstance(default, str) else json.dumps(default)}`."
            )
        return " ".join(parts)

    return {key: (f"`{key}`", meaning(key, each)) for key, each in schema["properties"].items()}


def _takers(key):
    takers = [action for action, keys in file_format.KEYS_OF.items() if key in keys]
    return "Any" if len(takers) == len(file_format.KEYS_OF) else ", ".join(takers)


def metrics() -> Iterator[str]:
    yield "# Metrics"
    yield "A series is absent until its value is known. The usual `process_*` metrics come too."
    of_daemon = Metrics()
    of_daemon.config_reloaded(True)
    registry: CollectorRegistry = of_daemon.registry
    # The client library has no public way to a family's label names.
    families = [each for each in registry._collector_to_names if hasattr(each, "_labelnames")]
    rows = (
        (
            f"`{each._name}{'_total' * (each._type == 'counter')}`",
            each._type,
            ", ".join(each._labelnames),
            each._documentation,
        )
        for each in families
    )
    yield table(["Metric", "Type", "Labels", "Meaning"], sorted(rows))


def kinds() -> Iterator[str]:
    how = {
        Control.OWN_PAUSE: "Its own pause",
        Control.THROUGH_ANCHOR: "Its Cluster or host",
        Control.INERT: "It has no controller",
        Control.UNSTOPPABLE: "Nothing",
    }
    yield "# Kinds"
    yield "Besides what these fields name, every object takes along what it owns."
    rules = load_rules()
    for provider in sorted(rules.providers, key=lambda each: each.name):
        rows = [
            (
                kind,
                "It depends on the object" if rule.control_of else how[rule.control],
                ", ".join(
                    dict.fromkeys(
                        f"`{ref.path}`"
                        for ref in rule.refs
                        if ref.relation in (Relation.USES, Relation.HOLDS)
                    )
                ),
            )
            for kind, rule in sorted(provider.kinds.items())
        ]
        if rows:
            yield from (f"## {provider.name}", table(["Kind", "Stopped by", "Takes along"], rows))


def size_limits() -> Iterator[str]:
    counts = {
        "Clusters and spare hosts in one namespace": epochs.MOST_IN_A_NAMESPACE,
        "Clusters and spare hosts in one run or standby": epochs.MOST_IN_A_RECORD,
        "Jobs in the daemon's file": config.MOST_JOBS,
        "PivotJobs in one namespace": MOST_JOBS_IN_A_NAMESPACE,
        "Objects in a snapshot": archive.MAX_OBJECTS,
        "Recipients of a snapshot": keys.MAX_RECIPIENTS,
        "Levels of nesting in a file": limits.MAX_DEPTH,
    }
    sizes = {
        "A snapshot's archive": tarball.MAX_ARCHIVE_BYTES,
        "That archive unpacked. Its objects must also fit in memory": tarball.MAX_UNPACKED_BYTES,
        "A snapshot's manifest": archive.MAX_MANIFEST_BYTES,
        "One object in a snapshot": archive.MAX_OBJECT_BYTES,
        "One object that is sent to a cluster": sender.MAX_BODY,
        "A saved plan, or one file in a directory": limits.MAX_FILE_BYTES,
        "A file of jobs, hooks, edits or kinds": limits.MAX_SETTINGS_BYTES,
        "All that a file's YAML aliases expand to": limits.MAX_ALIAS_BYTES,
        "All provider files of one command, as JSON": providers.MAX_DESCRIPTION_BYTES,
        "A kubeconfig": kubeconfig.MAX_BYTES,
    }
    yield "# Limits"
    yield "pivot refuses anything past these."
    rows = [(what, f"{most:,}") for what, most in counts.items()]
    for what, most in sizes.items():
        rows.append((what, f"{most >> 20:,} MiB" if most >> 20 else f"{most >> 10} KiB"))
    yield table(["What", "At most"], rows)


def generated() -> dict[Path, str]:
    pages = {
        "commands": commands,
        "checks": checks,
        "configuration": configuration,
        "metrics": metrics,
        "kinds": kinds,
        "limits": size_limits,
    }
    with contextlib.redirect_stdout(io.StringIO()) as definitions:
        crds()
    return {
        ROOT / "deploy/crds/pivot.yaml": definitions.getvalue(),
        ROOT / "config/daemon.schema.json": json.dumps(file_format.json_schema(), indent=2) + "\n",
        **{
            ROOT / f"docs/reference/{name}.md": "\n\n".join([GENERATED, *parts()]) + "\n"
            for name, parts in pages.items()
        },
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
