"""`graph` and `explain`: views of what a move would do. They only read."""

from collections.abc import Sequence

from pivot.api.controls import Controls
from pivot.api.specs import MoveOptions
from pivot.cluster.reading.survey import read_graph
from pivot.errors import UsageError
from pivot.graph.model import TARGET
from pivot.move.history import read_history
from pivot.move.planning import claim_of, sides
from pivot.move.session import Session, open_session
from pivot.objects.keys import Obj
from pivot.objects.patterns import Pattern
from pivot.plan import explanation, picture
from pivot.plan.model import Assessment


async def graph(
    options: MoveOptions, controls: Controls, *, expand: bool = False, show: Sequence[str] = ()
) -> Obj:
    patterns = [Pattern.parse(text) for text in show]
    with controls.stop.watching():
        async with open_session(options, controls) as session:
            assessment = await _assess(session)
            selection, source = session.request.selection, assessment.fates.graph
            target = None
            if session.target and not session.is_one_cluster:
                names = {*map(session.request.mapping.namespace, selection.namespaces)}
                names |= assessment.target_namespaces
                target = await read_graph(session.target.inventory, session.rules, TARGET, names)
    matchers = [pattern.bind(source.catalog) for pattern in patterns]
    keys = [*source.objects, *(target.objects if target else ())]
    for matcher in matchers:
        if not any(map(matcher.matches, keys)):
            raise UsageError(
                f"--show {matcher.pattern.text} matches nothing.", "Check its spelling."
            )
    drawn = picture.draw(
        assessment, target, selection, lambda key: expand or any(m.matches(key) for m in matchers)
    )
    return {"version": drawn["version"], **sides(session), **drawn}


async def explain(options: MoveOptions, controls: Controls, name: str) -> Obj:
    pattern = Pattern.parse(name)
    with controls.stop.watching():
        async with open_session(options, controls) as session:
            return explanation.explain(await _assess(session), pattern)


async def _assess(session: Session) -> Assessment:
    history = await read_history(session)
    return await session.assessor(claim_of(history), history.unfinished).assess()
