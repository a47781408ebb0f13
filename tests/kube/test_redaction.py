import base64
import json

import pytest

from pivot.kube.redaction import MAX_MESSAGE, mask_secret, printable

VALUE = 'first "sesame" line\nsecond-sesame\n'
ENCODED = base64.b64encode(VALUE.encode()).decode()


@pytest.mark.parametrize(
    "body",
    [
        {"data": {"k": ENCODED}},
        {"stringData": {"k": VALUE}},
        [{"op": "add", "path": "/data/k", "value": ENCODED}],
        [{"op": "replace", "path": "", "value": {"data": {"k": ENCODED}}}],
    ],
)
@pytest.mark.parametrize("echo", [VALUE, ENCODED, json.dumps(VALUE), "second-sesame"])
def test_a_sent_value_is_masked_in_every_form(body, echo):
    masked = mask_secret(f"the key k is weak: {echo}!", body, stored=False)
    assert masked.startswith("the key k is weak: ")
    assert "sesame" not in masked
    assert ENCODED not in masked


@pytest.mark.parametrize(
    "message",
    [
        r'patch: Invalid value: "{\"data\":{\"k\":\"sesame\"}}": cannot unmarshal',
        "cannot convert map[data:map[k:sesame]]",
        'admission webhook "a.b" denied the request: the old value was sesame',
    ],
)
def test_a_stored_value_is_masked_though_unknown(message):
    assert "sesame" not in mask_secret(message, {"metadata": {}}, stored=True)


def test_a_short_value_does_not_shred_the_message():
    masked = mask_secret("value a is too small", {"stringData": {"k": "a"}}, stored=False)
    assert masked == "value [redacted] is too small"


def test_messages_become_one_short_harmless_line():
    assert printable("a\n\x1b[2Jb") == "a ?[2Jb"
    cut = printable(f"start {'x' * 10**6} end")
    assert (len(cut), cut[:5], cut[-3:]) == (MAX_MESSAGE, "start", "end")
