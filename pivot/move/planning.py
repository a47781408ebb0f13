"""`plan`: what a move would do. It writes nothing."""

from dataclasses import dataclass
from pathlib import Path

from pivot.api.controls import Controls
from pivot.api.specs import MoveOptions
from pivot.errors import RefusedError, UsageError
from pivot.graph.waves import divide
from pivot.move.checking import check, first_history
from pivot.move.history import History
from pivot.move.session import Session, Stored, open_session
from pivot.objects.keys import Obj
from pivot.plan import document
from pivot.plan.copies import OwnedCopies
from pivot.plan.model import Plan

# Stands in for the id that the run will get.
_PLANNED_RUN = "planned"


@dataclass(frozen=True, slots=True)
class Planned:
    document: Obj
    plan: Plan


async def plan(
    options: MoveOptions, controls: Controls, stored: Stored | None = None, out: Path | None = None
) -> Planned:
    """`out` is where to save it, unless the move would be refused."""
    if out and options.clusters.target is None:
        raise UsageError("--out needs a target to plan for.", "Give --to-kubeconfig.")
    if out and options.wave_size:
        raise UsageError("--wave-size cannot be used with --out.", "Give one of them.")
    with controls.stop.watching():
        async with open_session(options, controls, stored) as session:
            history = await first_history(session)
            earlier = history.unfinished
            if earlier and earlier.state.handed_over:
                raise RefusedError(
                    f"Run {earlier.id} has committed this move, so there is no more to plan.",
                    "Run `pivot move` with the same flags to finish it.",
                )
            owned = owned_by(history)
            plan = await check(session, session.planner(owned, earlier), history)
            described = describe(session, plan) | {"resumes": earlier.id if earlier else None}
            if out and not plan.blocking:
                # pydantic takes a tenth of a second to import.
                from pivot.move.saved_plans import command_for, save

                save(out, session, plan)
                described["command"] = command_for(out, options)
            if out:
                described["savedTo"] = None if plan.blocking else str(out)
            return Planned(described, plan)


def owned_by(history: History) -> OwnedCopies:
    return history.owned(history.unfinished.id if history.unfinished else _PLANNED_RUN)


def sides(session: Session) -> Obj:
    target = session.target.identity.server if session.target else None
    return {"source": session.source_identity.server, "target": target}


def describe(session: Session, plan: Plan) -> Obj:
    options = session.options
    described = document.describe(
        plan,
        live_source=session.source is not None,
        stage=options.stage,
        detach=options.detach_hosts,
    )
    waves = divide(plan.fates, options.wave_size) if options.wave_size else []
    return {
        "version": described["version"],
        **sides(session),
        **session.describe_request(),
        **described,
        "waves": [[key.to_json() for key in wave] for wave in waves] if waves[1:] else [],
    }
