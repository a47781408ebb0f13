"""`plan`: what a move would do. It writes nothing."""

from dataclasses import dataclass

from pivot.errors import RefusedError
from pivot.objects.keys import Obj
from pivot.operations.checking import check
from pivot.operations.controls import Controls
from pivot.operations.history import read_history
from pivot.operations.options import MoveOptions
from pivot.operations.session import Session, Stored, open_session
from pivot.plan import document
from pivot.plan.assessment import Assessment

# Stands in for the id that the run will get.
_PLANNED_RUN = "planned"


@dataclass(frozen=True, slots=True)
class Planned:
    document: Obj
    assessment: Assessment


async def plan(options: MoveOptions, controls: Controls, stored: Stored | None = None) -> Planned:
    with controls.stop.watching():
        async with open_session(options, controls, stored) as session:
            history = await read_history(session)
            earlier = history.unfinished
            if earlier and earlier.state.handed_over:
                raise RefusedError(
                    f"Run {earlier.id} has committed this move, so there is no more to plan.",
                    "Run `pivot move` with the same flags to finish it.",
                )
            claim = history.claim(earlier.id if earlier else _PLANNED_RUN)
            assessment = await check(session, session.assessor(claim, earlier), history)
            described = describe(session, assessment) | {"resumes": earlier.id if earlier else None}
            return Planned(described, assessment)


def describe(session: Session, assessment: Assessment) -> Obj:
    options, target = session.options, session.target
    described = document.describe(
        assessment,
        live_source=session.source is not None,
        stage=options.stage,
        detach=options.detach_hosts,
    )
    return {
        "version": described["version"],
        "source": session.source_identity.server,
        "target": target.identity.server if target else None,
        **session.describe_request(),
        **described,
    }
