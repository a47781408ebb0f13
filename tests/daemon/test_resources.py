"""What a PivotJob may ask for, and when a PivotRun asks for its run."""

import json
from datetime import UTC, datetime, timedelta

import pyrage
import pytest

from pivot.daemon.config import read_config
from pivot.daemon.resources import runs
from pivot.daemon.resources.admission import admit
from pivot.daemon.state import RUNS_KEPT, JobState, Run, requested
from pivot.errors import UsageError

NOW = datetime(2030, 1, 1, tzinfo=UTC)
PUBLIC = str(pyrage.x25519.Identity.generate().to_public())
MOVE = {"action": "move", "from": "a", "to": "b", "namespaces": ["ours"]}
SNAPSHOT = {"action": "snapshot", "from": "a", "namespaces": ["ours"], "store": "ours"}


def maker_of(folder, **grant):
    granted = {"fleet_namespaces": ["ours"], "clusters": ["a", "b"]}
    granted |= dict.fromkeys(("stores", "keys", "hooks"), "ours") | grant
    both = ("ours", "theirs")
    document = {
        "home": "b",
        "clusters": {name: {"kubeconfig": name} for name in "abc"},
        "hooks": {name: {"at": "before-pause", "command": ["true"]} for name in both},
        "resources": {
            "cluster": "b",
            "stores": {name: f"stores/{name}" for name in both},
            "keys": {name: {"recipients": PUBLIC} for name in both},
            "namespaces": {"team": granted},
        },
    }
    (folder / "daemon.json").write_text(json.dumps(document))
    return read_config(folder / "daemon.json").maker


def resource(spec, **metadata):
    named = {"namespace": "team", "name": "it", "uid": "1", "generation": 1}
    metadata = named | {"creationTimestamp": NOW.isoformat()} | metadata
    kind = {"apiVersion": "pivot.internal/v1alpha1", "kind": "PivotJob"}
    return kind | {"metadata": metadata, "spec": spec}


def test_names_stand_for_what_the_daemons_file_says(tmp_path):
    spec = SNAPSHOT | {"recipients": ["ours"], "hooks": ["ours"]}

    job = admit(resource(spec), [], maker_of(tmp_path)).job

    where, fleet = job.spec.destination, job.spec.fleet
    assert (job.name, where.fleet) == ("team.it", "team-it")
    assert (where.store, where.recipients) == (str(tmp_path / "stores/ours"), (PUBLIC,))
    assert (fleet.hooks[0].command, fleet.selection.confined_to) == (("true",), {"ours"})


@pytest.mark.parametrize(
    ("spec", "key"),
    [
        (MOVE | {"namespaces": ["ours", "theirs"]}, "namespaces"),
        (MOVE | {"namespaces": ["ours,theirs"]}, "namespaces"),
        (MOVE | {"namespaces": []}, "namespaces"),
        (MOVE | {"all_namespaces": True}, "all_namespaces"),
        (MOVE | {"to_namespace": "kube-system"}, "to_namespace"),
        (MOVE | {"namespace_map": {"ours": "theirs"}}, "namespace_map"),
        (MOVE | {"state_namespace": "theirs"}, "state_namespace"),
        (MOVE | {"to": "c"}, "to"),
        (MOVE | {"tinkerbell": "c"}, "tinkerbell"),
        (MOVE | {"hooks": ["theirs"]}, "hooks"),
        (MOVE | {"patches": ["daemon.json"]}, "patches"),
        (MOVE | {"report": "daemon.json"}, "report"),
        (MOVE | {"backup_to": "s3://elsewhere", "recipients": ["ours"]}, "backup_to"),
        (SNAPSHOT | {"store": "theirs", "recipients": ["ours"]}, "store"),
        (SNAPSHOT | {"recipients": [PUBLIC]}, "recipients"),
        (SNAPSHOT | {"recipients": ["ours"], "home": "c"}, "home"),
        (SNAPSHOT | {"no_encryption": True}, "no_encryption"),
        ({"action": "drill", "store": "ours", "namespaces": ["ours"]}, "to"),
    ],
)
def test_a_job_gets_nothing_that_its_namespace_was_not_granted(tmp_path, spec, key):
    admission = admit(resource(spec), [], maker_of(tmp_path))

    assert admission.job is None and admission.refusal.startswith(f"spec.{key}: ")


@pytest.mark.parametrize(
    ("spec", "metadata"),
    [(MOVE | {"schedule": "soon"}, {}), (MOVE, {"deletionTimestamp": NOW.isoformat()})],
)
def test_a_move_that_is_spoilt_or_deleted_can_still_be_finished(tmp_path, spec, metadata):
    maker = maker_of(tmp_path)

    closed = admit(resource(spec, finalizers=["f"], **metadata), [], maker)

    assert closed.job.timing.suspended and not closed.is_open
    assert closed.job.fingerprint == admit(resource(MOVE), [], maker).job.fingerprint


@pytest.mark.parametrize(
    ("grant", "said"),
    [
        ({"clusters": ["d"]}, "No cluster is called 'd'"),
        ({"stores": ["our"]}, "Did you mean `ours`"),
        ({"fleet_namespaces": ["*"]}, "cannot be a namespace"),
        ({"fleet_namespaces": ["pivot-system"]}, "state namespace"),
    ],
)
def test_a_wrong_grant_is_named(tmp_path, grant, said):
    with pytest.raises(UsageError, match=r"resources\.namespaces\.team") as raised:
        maker_of(tmp_path, **grant)

    assert said in str(raised.value)


def test_a_run_is_asked_for_once_however_often_it_is_seen(tmp_path):
    job, run = admit(resource(MOVE), [], maker_of(tmp_path)).job, resource({"job": "it"})

    state = requested(runs.asking(JobState(), run, job, NOW), job, NOW)
    assert state.running.id == runs.run_id(run)
    assert runs.asking(state, run, job, NOW).request is None
    state = state.ended(state.running.but(finished=NOW, result="succeeded"))
    assert runs.asking(state, run, job, NOW).request is None

    others = (Run(id=str(n), trigger="schedule", slot=NOW, started=NOW) for n in range(RUNS_KEPT))
    forgotten = JobState(recent=tuple(others))
    run["status"] = {"requested": NOW.isoformat()}
    assert runs.asking(forgotten, run, job, NOW).request is None
    assert runs.outcome(run, job, forgotten, NOW)["result"] == "unknown"


def test_a_move_does_not_begin_long_after_it_was_asked_for(tmp_path):
    job, run = admit(resource(MOVE), [], maker_of(tmp_path)).job, resource({"job": "it"})
    late = NOW + timedelta(hours=1)

    assert runs.asking(JobState(), run, job, late).request is None
    assert runs.outcome(run, job, JobState(), late)["result"] == "missed"
