"""Which refusals end `sync --watch`, and which it waits out."""

import pytest

from pivot.api.controls import Controls
from pivot.api.failures import ChecksRefusedError, StoppedError
from pivot.plan import checks
from pivot.standby.following import persistently

RUN = checks.UNFINISHED_RUN.on(None, "a failover is under way")
TAKEN = checks.ALREADY_ON_TARGET.on(None, "the target has it")
BUSY = checks.OBJECT_TERMINATING.on(None, "a machine is being deleted")


async def tries(*findings):
    """How often work is begun that is refused once."""
    begun = []

    async def work():
        begun.append(True)
        raise ChecksRefusedError(list(findings)) if len(begun) == 1 else StoppedError("Stopped.")

    await persistently(work, Controls())
    return len(begun)


@pytest.mark.parametrize("findings", [[RUN, TAKEN], [RUN], [BUSY, TAKEN.as_warning()]])
async def test_it_outlasts_another_run_and_what_passes_by_itself(findings, autojump_clock):
    assert await tries(*findings) == 2


async def test_it_ends_for_what_needs_a_person(autojump_clock):
    with pytest.raises(ChecksRefusedError):
        await tries(BUSY, TAKEN)
