"""The gauges, driven by the engine's events and a clock that the test moves."""

import io
import json
import re
from datetime import UTC, datetime

import pytest
import structlog
import trio

from pivot.api.events import Checked, Notice, PhaseStarted, StepEnded, StepsPlanned
from pivot.api.failures import ChecksRefusedError, StoppedError
from pivot.errors import PivotError
from pivot.kube import RequestRecord
from pivot.move.advice import UnfinishedError
from pivot.objects.identity import Identity
from pivot.objects.keys import Key
from pivot.plan import checks
from pivot.plan.steps import Action, Phase, Step
from pivot.state.records import Record, State
from pivot.telemetry import logs
from pivot.telemetry.metrics import Metrics
from tests.telemetry.scrapes import ROOT, Scrape, promtool

QUIET = {"runs": [], "standbys": [], "unreachable": [], "sides": [], "contested": []}


class Watched(Metrics):
    now = 1_000_000.0

    def __init__(self):
        super().__init__(lambda: self.now)

    def __call__(self, metric, **labels):
        return Scrape(self.render()[0])(metric, **labels)

    def ago(self, seconds):
        return datetime.fromtimestamp(self.now - seconds, UTC).isoformat()


@pytest.fixture
def metrics():
    return Watched()


def step(name, action=Action.CREATE):
    return Step(Phase.COPY, action, "target", Key("", "Secret", "fleet", name))


def test_progress_counts_steps_and_objects_and_names_no_object(metrics):
    one, link, two, three = step("one"), step("one", Action.LINK), step("two"), step("three")

    def counts(metric):
        return [metrics(metric, kind="Secret", state=s) for s in ("planned", "done", "failed")]

    with metrics.run("evacuate", "move") as run:
        run.listener(PhaseStarted(Phase.COPY))
        run.listener(StepsPlanned([one, link, two, three]))
        run.listener(StepEnded(one))
        assert (counts("run_steps"), counts("run_objects")) == ([4, 1, 0], [3, 0, 0])
        run.listener(StepEnded(link))
        run.listener(StepEnded(two, failed=True))
        assert (counts("run_steps"), counts("run_objects")) == ([4, 2, 1], [3, 1, 1])
        run.listener(StepsPlanned([step("one", Action.UPDATE)]))
        assert (counts("run_steps"), counts("run_objects")) == ([5, 2, 1], [3, 0, 1])
        assert metrics("run_phase") == metrics("run_phase", phase="copy") == 1
        assert metrics("run_in_progress") == 1
    assert metrics("run_phase") == metrics("run_in_progress") == 0
    assert b"three" not in metrics.render()[0]


def test_durations_grow_between_events_and_stop_with_the_unpause(metrics):
    with metrics.run("evacuate", "move") as run:
        for phase, seconds in ((Phase.COPY, 20), (Phase.PAUSE, 1), (Phase.COPY, 2)):
            run.listener(PhaseStarted(phase))
            metrics.now += seconds
        assert metrics("run_phase_duration_seconds", phase="copy") == 22
        assert metrics("run_freeze_duration_seconds") == metrics("oldest_pause_age_seconds") == 3
        for phase, seconds in ((Phase.UNPAUSE, 4), (Phase.RETIRE, 100)):
            run.listener(PhaseStarted(phase))
            metrics.now += seconds
        assert metrics("run_freeze_duration_seconds") == 7
        assert metrics("oldest_pause_age_seconds") == 0
        run.finished({"outcome": "moved", "freezeSeconds": 6.5})
    assert metrics("run_freeze_duration_seconds") == 6.5
    assert metrics("run_duration_seconds_sum") == 127
    assert metrics("last_success_timestamp_seconds") == metrics.now


@pytest.mark.parametrize(("state", "age"), [(State.OPEN, 65), (State.ROLLED_BACK, 0)])
def test_a_pause_that_a_failed_run_leaves_keeps_ageing(metrics, state, age):
    site = Identity("", "")
    times = {"paused": metrics.ago(5)}
    record = Record(
        id="r", operation="move", state=state, source=site, target=site, request={}, times=times
    )
    with pytest.raises(PivotError), metrics.run("evacuate", "move") as run:
        run.listener(PhaseStarted(Phase.PAUSE))
        raise UnfinishedError(PivotError("The target went away."), record)
    metrics.now += 60
    assert metrics("oldest_pause_age_seconds") == age
    # A cluster that does not answer proves nothing.
    metrics.status_seen("evacuate", QUIET | {"unreachable": ["source"]})
    assert metrics("oldest_pause_age_seconds") == age
    failed_over = {"unreachable": ["source"], "runs": [{"state": "done", "paused": False}]}
    metrics.status_seen("evacuate", QUIET | failed_over)
    assert metrics("oldest_pause_age_seconds") == 0


@pytest.mark.parametrize(
    ("error", "result"),
    [
        (KeyError("a bug"), "failed"),
        (ChecksRefusedError([checks.EMPTY_SELECTION.on(None, "none")]), "refused"),
        (StoppedError("Stopped."), "stopped"),
    ],
)
def test_each_ending_counts_once_and_keeps_the_last_success(metrics, error, result):
    metrics.last_success("nightly", 5.0)
    with pytest.raises(type(error)), metrics.run("nightly", "snapshot"):
        raise error
    assert metrics("runs_total") == metrics("runs_total", result=result) == 1
    assert metrics("last_success_timestamp_seconds") == 5
    assert metrics("last_failure_timestamp_seconds") == (
        None if result == "stopped" else metrics.now
    )
    assert metrics("findings", id="empty-selection") == (1 if result == "refused" else None)


async def test_rounds_count_as_runs_and_a_stop_between_them_does_not(metrics):
    unit = {"complete": True, "unsettled": None, "syncedAt": metrics.ago(2)}
    with trio.CancelScope() as scope, metrics.run("standby", "sync") as run:
        for written in (3, 1):
            run.listener(PhaseStarted(Phase.DISCOVER))
            run.listener(StepsPlanned([step(str(n)) for n in range(written)]))
            run.finished({"outcome": "synced", "units": [unit], "written": {"created": written}})
        run.failed(PivotError("The source does not answer."))
        scope.cancel()
        await trio.lowlevel.checkpoint()
    metrics.now += 40
    assert [metrics("runs_total", result=r) for r in ("succeeded", "failed")] == [2, 1]
    assert metrics("runs_total") == 3
    assert metrics("run_steps", state="planned") == metrics("standby_drift_objects") == 1
    assert metrics("standby_lag_seconds") == 42


def test_a_replica_drops_stale_readings_with_the_lease_and_everything_with_the_job(metrics):
    metrics.job("other", "sync")
    metrics.lease("weekly", "me", mine=True)
    with metrics.run("weekly", "drill") as run:
        run.on_request("target", RequestRecord("GET", "secrets", "/", 429, 0.1, 2))
        run.finished({"outcome": "failed", "recoverySeconds": None})
    assert (metrics("drill_passed"), metrics("api_retries_total")) == (0, 1)
    metrics.lease("weekly", "you", mine=False)
    assert (metrics("drill_passed"), metrics("lease_holder_info", holder="me")) == (None, None)
    assert metrics("last_failure_timestamp_seconds") == metrics.now
    metrics.forget("weekly")
    assert b"weekly" not in metrics.render()[0]
    assert metrics("job_info", job_name="other") == 1


def test_the_manual_lists_exactly_the_metrics_that_promtool_passes(metrics):
    metrics.config_reloaded(True)
    # promtool checks only the families that have a sample.
    for collector in metrics.registry._collector_to_names:
        if names := getattr(collector, "_labelnames", ()):
            collector.labels(*names)
    scrape = Scrape(metrics.render()[0])
    exported = {
        family.name + "_total" * (family.type == "counter"): (
            family.type,
            {name for sample in family.samples for name in sample.labels} - {"le"},
        )
        for family in scrape.families
        if not family.name.startswith("process_")
    }
    rows = re.findall(
        r"^\| `(pivot_\w+)` \| (\w+) \|([^|]*)\|",
        (ROOT / "docs/reference/metrics.md").read_text(),
        re.M,
    )
    assert exported == {
        name: (kind, set(re.findall(r"\w+", labels.replace("JOB", "job_name"))))
        for name, kind, labels in rows
    }
    assert not any({"job", "instance"} & labels for _, labels in exported.values())
    promtool("check", "metrics", input=scrape.text)


def test_logs_are_json_with_the_run_and_without_the_data_of_a_bug():
    stream = io.StringIO()
    logs.configure("info", stream)
    try:
        listener = logs.listener("f00d", job="evacuate")
        for event in (
            PhaseStarted(Phase.COPY),
            StepEnded(step("quiet")),
            StepEnded(step("loud"), failed=True),
            Checked([checks.EMPTY_SELECTION.on(None, "none")]),
            Notice("two\nlines \x1b[31m"),
        ):
            listener(event)
        try:
            int("hunter2")
        except ValueError:
            logs.logger(run="f00d").exception("run crashed")
    finally:
        structlog.reset_defaults()
    lines = [json.loads(line) for line in stream.getvalue().splitlines()]
    assert [(line["run"], line["level"], line["event"]) for line in lines] == [
        ("f00d", "info", "phase started"),
        ("f00d", "warning", "step failed"),
        ("f00d", "warning", "finding"),
        ("f00d", "info", "notice"),
        ("f00d", "error", "run crashed"),
    ]
    assert lines[-1]["error"] == "ValueError" and "test_metrics.py" in lines[-1]["stack"][0]
    assert "hunter2" not in stream.getvalue()
