import copy

from pivot.cluster.reading.sharing import share_field_sets


def managed(uid):
    owners = {f'k:{{"uid":"{uid}"}}': {}}
    fields = {"f:metadata": {"f:ownerReferences": owners}, "f:spec": {".": {}, "f:online": {}}}
    return {"metadata": {"managedFields": [{"manager": "a", "fieldsV1": fields}, {"manager": "b"}]}}


def test_objects_stay_equal_and_keep_one_copy_of_what_they_repeat():
    objects = [managed("1"), managed("2"), {"metadata": {}}]
    before = copy.deepcopy(objects)
    for each in objects:
        share_field_sets(each)
    assert objects == before
    first, second = (each["metadata"]["managedFields"][0]["fieldsV1"] for each in objects[:2])
    assert first["f:spec"] is second["f:spec"]
