"""Dividing a fleet into waves, and what each wave takes."""

import random

import pytest

from pivot.graph.fates import Fate
from pivot.graph.waves import Territories, divide
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import secret
from tests.graph.memory import MOVE, fates_of, find, named, own, stored, thing


def waves_of(objects, size, **selection):
    return [[key.name for key in wave] for wave in divide(fates_of(objects, **selection), size)]


def test_clusters_fill_waves_in_the_order_of_their_names():
    fleet = metal3_fleet("fleet", 5, 1, 0)
    assert waves_of(fleet, 2) == [
        ["cluster-0", "cluster-1"],
        ["cluster-2", "cluster-3"],
        ["cluster-4"],
    ]
    assert len(waves_of(fleet, 5)) == 1


def test_spare_hosts_go_last_in_a_wave_of_their_own():
    assert waves_of(metal3_fleet("fleet", 2, 1, 1), 2) == [["cluster-0", "cluster-1"], []]
    assert waves_of(metal3_fleet("fleet", 0, 0, 2), 1) == [[]]


def test_only_selected_clusters_are_in_a_wave():
    chosen = ("cluster-0", "cluster-2")
    assert waves_of(metal3_fleet("fleet", 3, 1, 1), 1, clusters=chosen) == [[c] for c in chosen]


def test_clusters_that_draw_from_one_pool_stay_together_whatever_the_size():
    fleet = metal3_fleet("fleet", 3, 1, 0)
    pools = [each for each in fleet if each["kind"] == "IPPool"]
    claim = [each for each in fleet if each["kind"] == "IPClaim"][2]
    claim["spec"]["pool"]["name"] = pools[0]["metadata"]["name"]
    assert waves_of(fleet, 1) == [["cluster-0", "cluster-2"], ["cluster-1"]]


def test_a_shared_secret_ties_nothing_and_is_kept_for_the_later_wave():
    fleet = metal3_fleet("fleet", 2, 1, 0)
    shared = secret("fleet", "shared", {"password": "password"})
    own(shared, find(fleet, "Cluster", "cluster-0"), find(fleet, "Cluster", "cluster-1"))
    fleet.append(shared)
    first, _ = divide(fates_of(fleet), 1)
    assert named(fates_of(fleet, wave=frozenset(first)))["Secret/shared"] == "copy"


def test_what_only_a_move_label_selects_is_on_the_target_from_the_first_wave():
    fleet = [*metal3_fleet("fleet", 2, 1, 0), thing("Secret", "credentials", labels={MOVE: ""})]
    first = divide(fates_of(fleet), 1)[0]
    assert named(fates_of(fleet, wave=frozenset(first)))["Secret/credentials"] == "copy"


def random_fleet(chance):
    fleet = metal3_fleet("fleet", chance.randint(1, 5), chance.randint(0, 2), chance.randint(0, 2))
    owners = [each for each in fleet if each["kind"] in ("Cluster", "BareMetalHost")]
    hosts = [each for each in owners if each["kind"] == "BareMetalHost"]
    for number in range(chance.randint(0, 4)):
        some = chance.sample(owners, chance.randint(0, min(2, len(owners))))
        labels = {MOVE: ""} if chance.random() < 0.4 else None
        fleet.append(
            thing(chance.choice(["Secret", "Widget"]), f"x-{number}", *some, labels=labels)
        )
    secrets = [each["metadata"]["name"] for each in fleet if each["kind"] == "Secret"]
    for host in chance.sample(hosts, min(len(hosts), chance.randint(0, 3))):
        host["spec"]["bmc"]["credentialsName"] = chance.choice(secrets)
    return stored(fleet)


@pytest.mark.parametrize("seed", range(100))
def test_a_wave_gives_the_same_fates_without_the_other_clusters(seed):
    chance = random.Random(seed)
    objects = random_fleet(chance)
    whole = fates_of(objects)
    territories, copied = Territories(whole.graph), set()

    for wave in map(frozenset, divide(whole, chance.randint(1, 2))[:-1]):
        around = territories.around(wave)
        aside = objects.keys() & territories.beyond(around)
        narrow = fates_of(
            {key: objects[key] for key in objects.keys() - aside},
            wave=wave,
            needed_later=territories.used_by(aside, around),
        )
        wide = fates_of(objects, wave=wave)
        assert narrow.having(Fate.MOVE) == wide.having(Fate.MOVE)
        assert narrow.carried <= wide.carried <= narrow.carried | copied
        copied |= narrow.carried
        objects = _without(objects, wide.having(Fate.MOVE))


@pytest.mark.parametrize("seed", range(20))
def test_the_waves_together_move_what_one_run_would(seed):
    chance = random.Random(seed)
    objects = random_fleet(chance)
    whole = fates_of(objects)
    *early, _ = divide(whole, chance.randint(1, 3))

    moved = []
    for wave in [*map(frozenset, early), None]:
        going = fates_of(objects, wave=wave).having(Fate.MOVE)
        assert wave is None or {key for key in going if key.kind == "Cluster"} == wave
        moved += going
        objects = _without(objects, going)

    assert sorted(moved) == sorted(whole.having(Fate.MOVE))


def _without(objects, keys):
    """As a retirement leaves them: with no reference to an owner that is gone."""
    gone = {objects[key]["metadata"]["uid"] for key in keys}
    left = {}
    for key in objects.keys() - set(keys):
        metadata = objects[key]["metadata"]
        owners = [ref for ref in metadata.get("ownerReferences", ()) if ref["uid"] not in gone]
        left[key] = objects[key] | {"metadata": metadata | {"ownerReferences": owners}}
    return left
