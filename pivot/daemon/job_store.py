"""Where a job keeps its state: one ConfigMap in its home cluster."""

from collections.abc import Callable

from pydantic import ValidationError

from pivot.api.failures import LeaseLostError
from pivot.daemon.home import home_of
from pivot.daemon.jobs import Job
from pivot.daemon.state import STATE_VERSION, JobState
from pivot.objects.keys import Obj
from pivot.state.store import JsonFormat, Store, damaged, located

_FORMAT = JsonFormat("job", STATE_VERSION)


class JobStore:
    """`on_state` sees each version of the state that is read or written."""

    def __init__(
        self, job: Job, holder: str, on_state: Callable[[JobState], None] = lambda _: None
    ) -> None:
        self.connection = home_of(job)
        self.state: JobState | None = None
        self._job = job.name
        self._holder = holder
        self._on_state = on_state

    async def read(self) -> JobState:
        return await self.edit(lambda state: state)

    async def claim(self) -> None:
        """From here on, the writes of any earlier holder fail."""
        await self.edit(lambda state: state.but(holder=self._holder, successor=""))

    async def ask_for_job(self, *, is_wanted: bool) -> None:
        """Reads the state, and makes or withdraws this replica's request to succeed the holder."""

        def asked(state: JobState) -> JobState:
            if state.successor not in ("", self._holder):
                return state
            return state.but(successor=self._holder if is_wanted else "")

        await self.edit(asked)

    async def change(self, change: Callable[[JobState], JobState]) -> JobState:
        """For the holder of the Lease."""

        def as_holder(state: JobState) -> JobState:
            if state.holder != self._holder:
                successor = (
                    f"{state.holder} runs it now" if state.holder else "its state was deleted"
                )
                raise LeaseLostError(
                    f"This process no longer runs the job {self._job}: {successor}.",
                    "Run `pivot jobs` to see where the job stands.",
                )
            return change(state)

        return await self.edit(as_holder)

    async def edit(self, change: Callable[[JobState], JobState]) -> JobState:
        name = f"pivot-job.{self._job}"
        async with self.connection.cluster() as cluster:
            where = located(cluster, name)

            async def changed(document: Obj | None) -> Obj | None:
                before = _decode(document, where)
                after = change(before)
                return document if after == before else after.to_json()

            self.state = _decode(await Store(cluster, _FORMAT).change(name, changed), where)
        self._on_state(self.state)
        return self.state


def _decode(document: Obj | None, where: str) -> JobState:
    try:
        return JobState.model_validate(document or {})
    except ValidationError:
        raise damaged(where) from None
