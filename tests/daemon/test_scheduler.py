"""Exact timelines of one job, on a virtual clock and with an operation that only takes time."""

from datetime import UTC, datetime, timedelta

import orjson
import pytest
import trio

from pivot.api.results import Result
from pivot.api.stopping import Stop
from pivot.daemon import actions, attempts
from pivot.daemon.config import read_config
from pivot.daemon.context import JobContext
from pivot.daemon.lifetime import Lifetime
from pivot.daemon.monitor import Monitor
from pivot.daemon.scheduler import Scheduler
from pivot.daemon.state import JobState, Request, Run
from pivot.errors import PivotError
from pivot.move.moving import NothingToResumeError
from pivot.telemetry import logs
from pivot.telemetry.metrics import Metrics

HOUR = 3600


class Done(Result):
    def to_json(self):
        return {"outcome": "done"}


class Timeline:
    def __init__(self, folder):
        self.folder = folder
        self.start = datetime(2027, 1, 1, 0, 0, 10, tzinfo=UTC)
        self.state = JobState()
        self.began = []
        self.takes = 1
        self.errors = []

    def now(self):
        return self.start + timedelta(seconds=trio.current_time())

    async def change(self, change):
        await trio.lowlevel.checkpoint()
        self.state = JobState.model_validate(change(self.state).to_json())
        return self.state

    async def perform(self, job, side, controls):
        self.began.append(f"{self.now():%d %H:%M:%S}")
        await controls.stop.sleep(self.takes)
        if self.errors:
            raise self.errors.pop(0)
        return Done()

    def job(self, action, **keys):
        job = {"action": action, "from": "a", "to": "b", "namespaces": ["fleet"], **keys}
        if action == "sync":
            job["follow_epoch"] = False
        clusters = {name: {"kubeconfig": name} for name in "ab"}
        document = {"clusters": clusters, "jobs": {"it": job}, "job_lease_duration": "1h"}
        (self.folder / "daemon.json").write_bytes(orjson.dumps(document))
        return read_config(self.folder / "daemon.json").jobs["it"]

    async def up(self, seconds, action, **keys):
        job, lifetime, metrics = self.job(action, **keys), Lifetime(), Metrics()
        scheduler = Scheduler(
            JobContext(job, lifetime, self, Monitor(job, lifetime, metrics), metrics, self.now)
        )
        with trio.move_on_after(seconds):
            await scheduler.run(self.now())

    @property
    def results(self):
        return [run.result for run in reversed(self.state.recent)]


@pytest.fixture
def timeline(tmp_path, monkeypatch):
    async def nothing(*_):
        raise NothingToResumeError(None)

    made = Timeline(tmp_path)
    logs.configure()
    monkeypatch.setattr(actions, "perform", made.perform)
    monkeypatch.setattr(actions, "resume", nothing)
    monkeypatch.setattr(attempts, "apart", lambda work, _: work(Stop()))
    return made


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (datetime(2027, 3, 27, tzinfo=UTC), ["27 01:30:00", "28 01:00:00", "29 00:30:00"]),
        (datetime(2027, 10, 30, tzinfo=UTC), ["30 00:30:00", "31 00:30:00", "01 01:30:00"]),
    ],
)
async def test_one_run_a_night_when_the_clocks_change(timeline, autojump_clock, start, expected):
    timeline.start = start
    await timeline.up(60 * HOUR, "move", schedule="30 2 * * *", time_zone="Europe/Berlin")
    assert timeline.began == expected


@pytest.mark.parametrize("schedule", ["@daily", "every 1d", "2027-01-01T00:00Z"])
async def test_a_first_start_moves_nothing_for_the_past(timeline, autojump_clock, schedule):
    await timeline.up(HOUR, "move", schedule=schedule)
    assert timeline.began == timeline.results == []


@pytest.mark.parametrize(
    ("action", "late", "result"),
    [("move", 540, "succeeded"), ("move", 660, "missed"), ("sync", 3000, "succeeded")],
)
async def test_of_many_missed_slots_the_last_runs_if_in_time(
    timeline, autojump_clock, action, late, result
):
    await timeline.up(1, action, schedule="@hourly")
    await trio.sleep(5 * HOUR + late)
    for _ in range(2):
        await timeline.up(10, action, schedule="@hourly")
    assert timeline.results == [result]
    assert len(timeline.began) == (result == "succeeded")
    assert timeline.state.recent[0].slot == datetime(2027, 1, 1, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("sync", ["01 00:01:00", "01 00:03:30", "01 00:06:00"]),
        ("failover", ["01 00:01:00", "01 00:04:00"]),
    ],
)
async def test_runs_never_overlap(timeline, autojump_clock, action, expected):
    timeline.takes = 150
    await timeline.up(380, action, schedule="* * * * *")
    assert timeline.began == expected


async def test_a_suspension_has_no_backlog_but_takes_a_request(timeline, autojump_clock):
    await timeline.up(1, "move", schedule="@hourly")
    timeline.state = timeline.state.but(request=Request(id="asked", until=timeline.now()))
    await timeline.up(2 * HOUR, "move", schedule="@hourly", suspend=True)
    await timeline.up(HOUR, "move", schedule="@hourly")
    assert timeline.began == ["01 00:00:11", "01 03:00:00"]


async def test_a_request_whose_caller_died_long_ago_is_dropped(timeline, autojump_clock):
    timeline.state = JobState(request=Request(id="asked", until=timeline.now()))
    await trio.sleep(HOUR)
    await timeline.up(10, "move")
    assert (timeline.began, timeline.state.request) == ([], None)


async def test_retries_back_off_and_a_bug_shows_no_data(timeline, autojump_clock):
    timeline.errors = [PivotError("No."), PivotError("No."), KeyError("hunter2")]
    await timeline.up(HOUR + 100, "sync", schedule="every 1h")
    assert timeline.began == ["01 00:00:10", "01 00:00:41", "01 00:01:42", "01 01:00:00"]
    assert timeline.results == ["failed", "succeeded"]
    assert timeline.state.recent[1].error.startswith("pivot met a bug (KeyError).")


async def test_a_timeout_stops_an_attempt(timeline, autojump_clock):
    timeline.takes = HOUR
    await timeline.up(300, "sync", schedule="every 1h", timeout="1m", retries=1)
    assert timeline.began == ["01 00:00:10", "01 00:01:40"]
    assert timeline.state.recent[0].error == "It timed out after 1 min 0 s."


async def test_no_retry_of_a_move_begins_after_its_deadline(timeline, autojump_clock):
    timeline.errors = [PivotError("No.")] * 9
    await timeline.up(1.9 * HOUR, "move", schedule="@hourly", retries=9, retry_backoff="4m")
    assert timeline.began == ["01 01:00:00", "01 01:04:01"]
    assert "deadline has passed" in timeline.state.recent[0].error


@pytest.mark.parametrize(
    ("away", "keys", "result"),
    [(60, {}, "succeeded"), (HOUR, {}, "failed"), (60, {"clusters": "other"}, "failed")],
)
async def test_a_move_killed_before_its_first_write(timeline, autojump_clock, away, keys, result):
    time, fingerprint = timeline.now(), timeline.job("move").fingerprint
    run = Run(id="cut", trigger="schedule", slot=time, started=time, side="a", subject=fingerprint)
    timeline.state = JobState(running=run)
    await trio.sleep(away)
    await timeline.up(10, "move", **keys)
    assert (timeline.results, len(timeline.began)) == ([result], result == "succeeded")


@pytest.mark.parametrize("key", ["namespaces", "clusters", "include", "exclude"])
async def test_reordering_a_list_does_not_change_an_interrupted_move(timeline, autojump_clock, key):
    time, fingerprint = timeline.now(), timeline.job("move", **{key: ["x", "y"]}).fingerprint
    run = Run(id="cut", trigger="schedule", slot=time, started=time, side="a", subject=fingerprint)
    timeline.state = JobState(running=run)
    await timeline.up(10, "move", **{key: ["y", "x"]})
    assert timeline.results == ["succeeded"]


async def test_a_move_that_the_first_release_began_is_resumed(timeline, autojump_clock):
    # As it stored it for this job. Never regenerate it.
    time, fingerprint = timeline.now(), "c8fc2ff5cea28146"
    run = Run(id="cut", trigger="schedule", slot=time, started=time, side="a", subject=fingerprint)
    timeline.state = JobState(running=run)
    await timeline.up(10, "move", namespaces=["y", "x"])
    assert timeline.results == ["succeeded"]
