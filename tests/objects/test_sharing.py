import copy
import random

import orjson

from pivot.objects.sharing import share


def test_objects_keep_one_copy_of_what_they_repeat():
    text = '{"metadata": {"name": "%s", "labels": {"a": "b"}}, "list": [{"x": 1}, "%s"]}'
    first, second = (orjson.loads(text % (name, name)) for name in ("one", "two"))
    share(second, first)
    assert second["metadata"]["labels"] is first["metadata"]["labels"]
    assert second["list"][0] is first["list"][0]


def test_neither_object_changes_by_a_byte():
    chance = random.Random(1)

    def value(depth):
        sort = chance.choice(["leaf", "map", "list"]) if depth else "leaf"
        if sort == "map":
            return {name: value(depth - 1) for name in chance.sample("ab", chance.randint(0, 2))}
        if sort == "list":
            return [value(depth - 1) for _ in range(chance.randint(0, 2))]
        return chance.choice([1, True, 1.0, None, "1"])

    for _ in range(5000):
        pair = [{"spec": value(2)}, {"spec": value(2)}]
        before = copy.deepcopy(pair)
        share(*pair)
        assert orjson.dumps(pair) == orjson.dumps(before)
