"""Sees a run's hooks through. Each is called until the journal says that it has succeeded."""

from collections.abc import Awaitable, Callable, Iterator, Set
from typing import TypeVar

from pivot.api.events import Listener, Notice
from pivot.api.failures import findings_of
from pivot.api.results import Result
from pivot.errors import PivotError, RefusedError, UsageError
from pivot.move.hooks.calling import HookError, call, faults
from pivot.move.results import wave_of
from pivot.objects.findings import Finding
from pivot.objects.keys import Obj
from pivot.plan import checks
from pivot.plan.hooks import Hook, Hooks, HookState, Point, entry, pending
from pivot.state.epochs import Transfer
from pivot.state.journal import Journal
from pivot.state.records import SOURCE_DOWN_FAILOVER, Record

R = TypeVar("R")

# After these, the remaining hooks are still worth calling.
_CANNOT_STOP_A_RUN = (Point.AFTER_UNPAUSE, Point.AFTER_ROLLBACK)


async def run_hooks(
    hooks: Hooks, point: Point, journal: Journal, listener: Listener
) -> list[Finding]:
    """Returns the failures that the user has not allowed."""
    defined, record, failures = hooks.at(point), journal.record, []
    added = [name for name in defined if entry(point, name) not in record.hooks]
    for name in [*pending(record.hooks, point), *(() if record.state.finished else added)]:
        failure = await attempt(hooks, point, name, describe(journal.record), listener)
        state = _state_after(failure)
        # The mirror follows with the run's next step, and a rollback must not need the target.
        await journal.update(
            hooks={**journal.record.hooks, entry(point, name): state},
            mirror=point is not Point.AFTER_ROLLBACK,
        )
        if failure and failure.blocks:
            failures.append(failure)
            if point not in _CANNOT_STOP_A_RUN:
                break
    return failures


async def run_unjournalled(
    hooks: Hooks, point: Point, run: Obj, listener: Listener
) -> tuple[dict[str, str], list[Finding]]:
    """For a run that has no record yet. Returns the entries for it, and the first failure."""
    entries: dict[str, str] = {}
    for name in hooks.at(point):
        failure = await attempt(hooks, point, name, run, listener)
        if failure and failure.blocks:
            return entries, [failure]
        entries[entry(point, name)] = _state_after(failure)
    return entries, []


async def attempt(
    hooks: Hooks, point: Point, name: str, run: Obj, listener: Listener
) -> Finding | None:
    try:
        if hook := hooks.at(point).get(name):
            await call(hook, point, run, listener)
            return None
        raise HookError("is one that the run began with, and this command was not given it")
    except HookError as error:
        failure = _failure(hooks, point, name, error.cause)
    if failure.allowed:
        listener(Notice(f"{failure.message} Going on, as you have allowed."))
    return failure


def review_hooks(hooks: Hooks, points: Set[Point]) -> Iterator[Finding]:
    for point in Point:
        for name, hook in hooks.at(point).items() if point in {*points, Point.AFTER_RUN} else ():
            yield from (_failure(hooks, point, name, fault) for fault in faults(hook))


def describe(record: Record) -> Obj:
    """What a hook is told. A record holds no secret content."""
    is_alone = record.operation == SOURCE_DOWN_FAILOVER
    return {
        "run": record.id,
        "operation": record.command or ("failover" if is_alone else record.operation),
        "state": record.state,
        "source": record.source.server,
        "target": record.target.server,
        "selection": record.request["selection"],
        "namespaces": record.namespaces,
        "counts": record.counts,
        "wave": wave_of(record),
        "handedOver": [Transfer.from_json(row).target.to_json() for row in record.transfers],
    }


async def notify(hooks: tuple[Hook, ...], run: Obj, listener: Listener) -> None:
    """The run is over, so a failure here is reported and changes nothing."""
    for name in Hooks(hooks).at(Point.AFTER_RUN):
        if failure := await attempt(Hooks(hooks), Point.AFTER_RUN, name, run, listener):
            listener(Notice(failure.message))


async def notifying(
    hooks: tuple[Hook, ...], operation: str, work: Callable[[], Awaitable[R]], listener: Listener
) -> R:
    """For a command. If it is killed first, running it again calls these too."""
    try:
        result = await work()
    except UsageError:
        raise
    except PivotError as error:
        ended = "refused" if isinstance(error, RefusedError) else "failed"
        text = " ".join([str(error), *(str(each) for each in findings_of(error) if each.blocks)])
        await notify(hooks, {"operation": operation, "result": ended, "error": text}, listener)
        raise
    assert isinstance(result, Result)
    report = {key: v for key, v in result.to_json().items() if not isinstance(v, dict | list)}
    run = {
        "operation": operation,
        "result": "failed" if result.exit_code else "succeeded",
        "error": " ".join(map(str, result.failures)),
        "report": report,
    }
    await notify(hooks, run, listener)
    return result


def _failure(hooks: Hooks, point: Point, name: str, cause: str) -> Finding:
    remedy = (
        "Repair the hook, and run the command again with it. "
        f"To go on without it, add --allow {checks.HOOK_FAILED.id}={name}."
    )
    message = f"The {point} hook {name} {cause}."
    return Finding(checks.HOOK_FAILED, None, message, (), remedy, name in hooks.may_fail)


def _state_after(failure: Finding | None) -> HookState:
    if failure is None:
        return HookState.DONE
    return HookState.ALLOWED if failure.allowed else HookState.FAILED
