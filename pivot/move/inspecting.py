"""`graph` and `explain`: views of what a move would do. They only read."""

from collections.abc import Sequence

from pivot.api.controls import Controls
from pivot.api.specs import MoveOptions
from pivot.cluster.reading.survey import read_graph
from pivot.errors import UsageError
from pivot.graph.model import TARGET
from pivot.move.history import read_history
from pivot.move.planning import owned_by, sides
from pivot.move.session import Session, open_session
from pivot.objects.keys import Obj
from pivot.objects.patterns import Pattern
from pivot.plan import explanation, picture
from pivot.plan.model import Plan


async def graph(
    options: MoveOptions, controls: Controls, *, expand: bool = False, show: Sequence[str] = ()
) -> Obj:
    patterns = [Pattern.parse(text) for text in show]
    with controls.stop.watching():
        async with open_session(options, controls) as session:
            plan = await _read_plan(session)
            selection, source = session.request.selection, plan.fates.graph
            target = None
            if session.target and not session.is_one_cluster:
                names = {*map(session.request.mapping.namespace, selection.namespaces)}
                names |= plan.target_namespaces
                target = await read_graph(session.target.inventory, session.rules, TARGET, names)
    matchers = [pattern.bind(source.catalog) for pattern in patterns]
    keys = [*source.objects, *(target.objects if target else ())]
    for matcher in matchers:
        if not any(map(matcher.matches, keys)):
            raise UsageError(
                f"--show {matcher.pattern.text} matches nothing.", "Check its spelling."
            )
    drawn = picture.draw(
        plan, target, selection, lambda key: expand or any(m.matches(key) for m in matchers)
    )
    return {"version": drawn["version"], **sides(session), **drawn}


async def explain(options: MoveOptions, controls: Controls, name: str) -> Obj:
    pattern = Pattern.parse(name)
    with controls.stop.watching():
        async with open_session(options, controls) as session:
            return explanation.explain(await _read_plan(session), pattern)


async def _read_plan(session: Session) -> Plan:
    history = await read_history(session)
    return await session.planner(owned_by(history), history.unfinished).plan()
