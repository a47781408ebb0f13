"""The sweep's scenarios for a restore in place, its release, and a decision."""

from tests.faults.commands import FENCE, IN_PLACE, RELEASE, RESOLVE, SOURCE_DOWN_FAILOVER, SYNC
from tests.faults.end_states import content, differences
from tests.faults.standby_trial import NEW_SETTINGS, SPARE_PARTS, StandbyTrial
from tests.faults.trial import CLUSTER, INFRA_MACHINE, MACHINE
from tests.support.dumps import assert_arrived
from tests.support.promises import CAPI_PAUSE, HOST_PAUSE


class Turned(StandbyTrial):
    """Its commands write to the source: the live cluster of a restore, or an old source."""

    is_turned = False

    def run(self, command, *flags, via=None):
        source, target = via or self.planes
        return super().run(command, *flags, via=(target, source) if self.is_turned else via)


def deleted(planes, namespace):
    trial = Turned(planes, namespace)
    # What the two machines own stays, so that only these must come back.
    uids = {trial.before.one(*name)["metadata"]["uid"] for name in (MACHINE, INFRA_MACHINE)}
    for key, body in trial.before.items():
        owners = body["metadata"].get("ownerReferences", ())
        if (key.kind, key.name) != INFRA_MACHINE and any(ref["uid"] in uids for ref in owners):
            trial.change(
                trial.source, (key.kind, key.name), {"metadata": {"ownerReferences": None}}
            )
    trial.start_history()
    trial.run("snapshot", "--no-encryption").expect(0)
    trial.whole, trial.is_turned = trial.before, True
    for name in (INFRA_MACHINE, MACHINE, *reversed(SPARE_PARTS)):
        trial.remove(trial.source, name)
    trial.start_history()
    return trial


def restored(planes, namespace):
    trial = deleted(planes, namespace)
    trial.run(*IN_PLACE).expect(0)
    return trial


def restore_again(trial, *_):
    """A release in between frees nothing that is not whole."""
    trial.run(*RELEASE)
    trial.run(*IN_PLACE).expect(0)
    if trial.run(*RELEASE).code:
        assert not _paused(trial), "the release was refused"
    _assert_whole(trial)


def release_again(trial, *_):
    if _paused(trial):
        trial.run(*RELEASE).expect(0)
    _assert_whole(trial)


def _paused(trial):
    return [key for key, body in trial.objects("source").items() if _is_paused(body)]


def _is_paused(body):
    return not {CAPI_PAUSE, HOST_PAUSE}.isdisjoint(body["metadata"].get("annotations", ()))


def _assert_whole(trial):
    for event in trial.history():
        is_new = event.type != "EXISTING" and event.key.namespace == trial.namespace
        assert not (is_new and event.key in trial.before), f"{event.key} was touched"
        if is_new and event.key.kind in (MACHINE[0], INFRA_MACHINE[0], "BareMetalHost"):
            assert _is_paused(event.object) or event.object.get("status"), f"{event!r} is exposed"
            assert _is_paused(event.object) or event.type != "ADDED", f"{event!r} is not paused"
    assert_arrived(trial.whole, trial.objects("source"))


def diverged(planes, namespace):
    trial = Turned(planes, namespace)
    trial.run(*SYNC).expect(0)
    trial.add_settings(NEW_SETTINGS, "late")
    trial.change(trial.source, CLUSTER, {"metadata": {"labels": {"rack": "late"}}})
    trial.whole = trial.objects("source")
    for command in (SOURCE_DOWN_FAILOVER, RELEASE, FENCE):
        trial.run(*command).expect(0)
    trial.is_turned = True
    return trial


def resolve_again(trial, *_):
    """A sync in between destroys nothing that is undecided."""
    trial.run(*SYNC)
    trial.run(*RESOLVE).expect(0)
    trial.run(*SYNC).expect(0)
    for side in ("source", "target"):
        found = differences(content(trial.whole), content(trial.objects(side)))
        assert not found, f"the {side} has lost {found}"
