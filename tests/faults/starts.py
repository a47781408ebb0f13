"""How things stand before the command that the sweep stops."""

import hashlib
import json
import secrets
from pathlib import Path

from pivot.sandbox.api import address
from tests.faults.commands import SOURCE_DOWN_FAILOVER, SYNC
from tests.faults.standby_trial import SPARE_PARTS, StandbyTrial
from tests.faults.trial import VERIFIED, Trial


def fresh(planes, start):
    return start(planes, f"sweep-{secrets.token_hex(4)}")


def staged(planes, namespace):
    return Trial(planes, namespace)


def unstaged(planes, namespace):
    return Trial(planes, namespace, ["--no-stage"])


def in_waves(planes, namespace):
    return Trial(planes, namespace, ["--wave-size", "1"])


def verified(planes, namespace):
    trial = Trial(planes, namespace)
    trial.stop_at(VERIFIED)
    return trial


def with_standby(prepare):
    """Only what follows the preparation is judged."""

    def start(planes, namespace):
        trial = StandbyTrial(planes, namespace)
        prepare(trial)
        trial.start_history()
        return trial

    return start


@with_standby
def unsynced(trial):
    pass


@with_standby
def synced(trial):
    trial.run(*SYNC).expect(0)


@with_standby
def drifted(trial):
    trial.drift()


@with_standby
def drifted_and_without_spare(trial):
    trial.drift()
    for name in reversed(SPARE_PARTS):
        trial.remove(trial.source, name)


@with_standby
def record_lost(trial):
    trial.run(*SYNC).expect(0)
    for kind in ("ConfigMap", "Secret"):
        for page in trial.target.api.list("v1", kind, trial.state):
            trial.target.api.delete(*address(page))


@with_standby
def record_of_another_source(trial):
    """There are two planes, so the record is rewritten as that of a third."""
    trial.run(*SYNC).expect(0)
    selector = "pivot.internal/journal=standby"
    (page,) = trial.target.api.list("v1", "ConfigMap", trial.state, labelSelector=selector)
    record = json.loads(page["data"]["standby.json"])
    record["source"]["uid"] = "another"
    trial.target.api.delete(*address(page))
    name = f"pivot-standby-{hashlib.sha256(b'another').hexdigest()[:12]}"
    metadata = {"name": name, "namespace": trial.state, "labels": page["metadata"]["labels"]}
    data = {"standby.json": json.dumps(record)}
    trial.target.api.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
    )


@with_standby
def snapshot_taken(trial):
    Path(trial.namespace).mkdir()
    trial.run("snapshot", "--no-encryption").expect(0)


@with_standby
def all_held_back(trial):
    trial.run(*SYNC).expect(0)
    trial.run(*SOURCE_DOWN_FAILOVER, "--max-age", "1ms").expect(1)


@with_standby
def taken_over(trial):
    trial.run(*SYNC).expect(0)
    trial.run(*SOURCE_DOWN_FAILOVER).expect(0)
