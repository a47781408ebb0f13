"""What `config check`, `jobs`, `run` and `kubeconfig` print."""

import sys
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice

from pivot.cli.failure import write_json
from pivot.cli.styled import Line, Styled, Verbatim, write
from pivot.daemon.config import Config
from pivot.daemon.jobs import Job
from pivot.durations import show_duration
from pivot.objects.keys import Obj

_TIMES_SHOWN = 3
_COLOURS = {"succeeded": "green", "failed": "red", "missed": "yellow"}


def show(document: Obj, as_text: Callable[[Obj], Iterable[Line]], output: str) -> None:
    if output == "json":
        write_json(document)
    else:
        write(as_text(document), sys.stdout)


def forecast(config: Config) -> Obj:
    def described(job: Job) -> Obj:
        timing = job.timing
        due = timing.schedule and not timing.suspended and timing.schedule.upcoming(now)
        return {
            **job.heading(),
            "namespaces": list(job.spec.fleet.selection.namespaces),
            "schedule": str(timing),
            "startDeadlineSeconds": timing.start_deadline,
            "next": [
                slot.astimezone(timing.zone).isoformat(timespec="seconds")
                for slot in islice(due or (), _TIMES_SHOWN)
            ],
        }

    now = datetime.now(UTC)
    jobs = [described(job) for job in config.jobs.values()]
    return {"version": 1, "jobs": jobs, "warnings": list(config.warnings)}


def checked(document: Obj) -> Iterator[Line]:
    for job in document["jobs"]:
        route = "".join(f" {key} {job[key]}" for key in ("from", "to") if job[key])
        what = f" of {', '.join(job['namespaces'])}" if job["namespaces"] else ""
        yield [Styled(job["name"], "bold"), f": {job['action']}{what}{route}, {job['schedule']}"]
        for slot in map(datetime.fromisoformat, job["next"]):
            yield f"  {slot:%a} {slot.isoformat(' ')}"
        if job["next"] and (deadline := job["startDeadlineSeconds"]):
            yield f"  A run that cannot begin within {show_duration(deadline)} is skipped."
    count = len(document["jobs"])
    yield Styled(f"The file is valid, with {count} {'job' if count == 1 else 'jobs'}.", "green")


def jobs(document: Obj) -> Iterator[Line]:
    rows = [["JOB", "ACTION", "SCHEDULE", "LAST RUN", "LAST SUCCESS", "NEXT", "HOLDER"]]
    notes = []
    for job in document["jobs"]:
        last = job["running"] or next(iter(job["recent"]), None)
        known = [
            f"{last['result'] or 'running'}, {_ago(last['finished'] or last['started'])}"
            if last
            else "none",
            _ago(job["lastSuccess"]) if job["lastSuccess"] else "never",
            job["next"] or "-",
            job["holder"] or "none",
        ]
        rows.append([job["name"], job["action"], job["schedule"]])
        rows[-1] += ["?"] * len(known) if job["problem"] else known
        if problem := job["problem"] or (last and last["error"]):
            notes.append(Styled(f"{job['name']}: {problem}", "red"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield Verbatim("  ".join(map(str.ljust, row, widths)))
    if notes:
        yield ""
        yield from notes


def run(document: Obj) -> Iterator[Line]:
    began, ended = (datetime.fromisoformat(document[key]) for key in ("started", "finished"))
    outcome = (document["report"] or {}).get("outcome")
    yield [
        f"Run {document['id']} of {document['job']} ",
        Styled(document["result"], _COLOURS[document["result"]]),
        f" after {show_duration((ended - began).total_seconds())}",
        f": {outcome}." if outcome and not document["error"] else ".",
    ]
    if document["error"]:
        yield document["error"]


def _ago(time: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()
    return f"{show_duration(max(seconds, 0))} ago"


def kubeconfig(document: Obj, _: int) -> Iterator[Line]:
    account = f"the account {document['account']} at {document['server']}"
    yield f"Wrote {document['path']}, for {account}."
    yield f"Its token expires at {document['expiresAt']}. Run this command again before then."
