"""JSON logs, one object a line. Events name objects and never hold their content."""

import sys
from collections.abc import Callable
from traceback import extract_tb
from typing import TextIO

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, WrappedLogger

from pivot.api.events import (
    Checked,
    Event,
    Listener,
    Notice,
    PhaseStarted,
    StepEnded,
    StepsPlanned,
    Waiting,
)
from pivot.api.failures import findings_of
from pivot.errors import PivotError


def configure(level: str = "info", stream: TextIO | None = None) -> None:
    """`level` is debug, info, warning or error. Lines go to stderr unless a stream is given."""
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            _describe_exception,
            structlog.processors.JSONRenderer(default=str),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.WriteLogger(stream or sys.stderr),
    )


def logger(**context: object) -> FilteringBoundLogger:
    """Give an exception as `error=` or `exc_info=`, and it is logged without its data."""
    bound: FilteringBoundLogger = structlog.get_logger(**context)
    return bound


def listener(run: str, **context: object) -> Listener:
    """Logs the engine's events, each with the run's id and the context, such as `job="nightly"`."""
    log = logger(run=run, **context).bind()

    def on_event(event: Event) -> None:
        match event:
            case PhaseStarted(phase):
                log.info("phase started", phase=phase.value)
            case StepsPlanned(steps):
                log.debug("steps planned", steps=len(steps))
            case StepEnded(step, failed):
                write: Callable[..., None] = log.warning if failed else log.debug
                write(
                    "step failed" if failed else "step done",
                    phase=step.phase.value,
                    step=step.action.value,
                    side=step.cluster,
                    object=str(step.key),
                )
            case Checked(findings):
                for finding in findings:
                    log.warning("finding", **finding.to_json())
            case Waiting(reason):
                log.info("waiting", reason=reason)
            case Notice(text):
                log.info("notice", text=text)

    return on_event


def _describe_exception(_: WrappedLogger, __: str, line: EventDict) -> EventDict:
    """Only pivot's own errors are worded to hold no Secret. A bug gives its type and place."""
    error = line.pop("exc_info", None) or line.get("error")
    if error is True or isinstance(error, tuple):
        error = sys.exception() if error is True else error[1]
    if isinstance(error, PivotError):
        line.update(error=error.cause, remedy=error.remedy)
        if findings := findings_of(error):
            line["findings"] = [finding.to_json() for finding in findings]
    elif isinstance(error, BaseException):
        line.update(error=type(error).__name__, stack=_stack(error))
    return line


def _stack(error: BaseException) -> list[str]:
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return [
        *(f"{each.filename}:{each.lineno} {each.name}" for each in extract_tb(error.__traceback__)),
        *(line for each in inner for line in (type(each).__name__, *_stack(each))),
    ]
