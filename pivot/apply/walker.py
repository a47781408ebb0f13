"""Runs a DAG: each step starts as soon as its own prerequisites have ended."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from graphlib import TopologicalSorter

import trio

from pivot import tasks
from pivot.api.events import Listener, StepEnded, StepsPlanned
from pivot.api.failures import StepDeclinedError
from pivot.api.stopping import Stop
from pivot.cluster.opened import Clusters
from pivot.errors import PivotError
from pivot.kube import DeniedError, ForbiddenError
from pivot.objects.findings import Finding
from pivot.plan import checks
from pivot.plan.steps import Dag, Step

Perform = Callable[[Step], Awaitable[object]]


@dataclass(frozen=True, slots=True)
class Walker:
    concurrency: int
    listener: Listener
    stop: Stop

    async def run(self, dag: Dag, perform: Perform, *, persist: bool = False) -> list[Finding]:
        """Returns what failed. Steps that wait for a failed one never start.

        With `persist`, a refusal that concerns one object lets the others go on. Any other
        failure lets the steps in flight end, so that nothing is written after this returns.
        """
        if not dag:
            return []
        self.listener(StepsPlanned(list(dag)))
        sorter = TopologicalSorter(dag)
        sorter.prepare()
        # Last in, first out: a chain is followed to its end, and none is left to run alone.
        ready: list[Step] = []
        findings: list[Finding] = []
        errors: list[PivotError] = []
        running = 0

        def launch(nursery: trio.Nursery) -> None:
            nonlocal running
            ready.extend(sorter.get_ready())
            halted = errors or (findings and not persist) or self.stop.requested
            while ready and running < self.concurrency and not halted:
                running += 1
                nursery.start_soon(one, ready.pop(), nursery)

        async def one(step: Step, nursery: trio.Nursery) -> None:
            nonlocal running
            failed = True
            try:
                await perform(step)
                sorter.done(step)
                failed = False
            except StepDeclinedError as error:
                findings.append(error.finding)
            except (DeniedError, ForbiddenError) as error:
                findings.append(checks.STEP_FAILED.on(step.key, error.cause))
            except PivotError as error:
                errors.append(error)
            self.listener(StepEnded(step, failed))
            running -= 1
            launch(nursery)

        async with tasks.nursery() as nursery:
            launch(nursery)
        if errors:
            raise errors[0]
        self.stop.check()
        return findings


def walker_for(clusters: Clusters) -> Walker:
    width = max((cluster.client.most_in_flight for cluster in clusters.writable), default=1)
    return Walker(width, clusters.controls.listener, clusters.controls.stop)
