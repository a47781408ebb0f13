"""Requests as bytes, and answers however the network cuts them up."""

import random

import pytest

from pivot.kube.http1 import MAX_HEAD, Answers, BadAnswerError, BadRequestError, request

OK = b"HTTP/1.1 200 OK\r\nWarning: a \r\nEmpty:\r\nWARNING: b\r\n"
SIZED = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"


def fed(wire, rng=None, answers=None):
    answers = answers or Answers()
    while wire:
        size = rng.randint(1, 9) if rng else len(wire)
        answers.feed(wire[:size])
        wire = wire[size:]
    return answers


def test_a_request_gives_its_length_only_if_it_has_a_body():
    assert request("GET", "/a?b=c", [(b"Host", b"h")], None) == (
        b"GET /a?b=c HTTP/1.1\r\nHost: h\r\n\r\n"
    )
    assert request("PUT", "/", [(b"As", "é x".encode())], b"{}") == (
        "PUT / HTTP/1.1\r\nAs: é x\r\nContent-Length: 2\r\n\r\n{}".encode()
    )


@pytest.mark.parametrize(
    ("target", "name", "value"),
    [
        ("/a b", b"A", b"b"),
        ("/é", b"A", b"b"),
        ("/ HTTP/1.1\r\nA: GET /", b"A", b"b"),
        ("/", b"A b", b"c"),
        ("/", b"A", b"b\r\nImpersonate-User: root"),
        ("/", b"A", b"b\nc"),
        ("/", b"A", b"b\rc"),
        ("/", b"A", b"b\x00"),
    ],
)
def test_no_text_can_add_to_a_request(target, name, value):
    with pytest.raises(BadRequestError):
        request("GET", target, [(name, value)], None)


@pytest.mark.parametrize(
    "wire",
    [
        SIZED,
        CHUNKED,
        CHUNKED.removesuffix(b"\r\n") + b"Warning: trailer\r\n\r\n",
        b"HTTP/1.1 103 Early Hints\r\nWarning: early\r\n\r\n" + SIZED,
    ],
)
def test_answers_follow_each_other_in_pieces_of_any_size(wire):
    answers = Answers()
    for seed in range(50):
        answers.expect()
        fed(wire, random.Random(seed), answers)
        assert (answers.head.status, answers.head.all(b"warning")) == (200, ["a", "b"])
        assert (answers.take_body(), answers.can_go_on) == (b"hello", True)


@pytest.mark.parametrize("wire", [SIZED, CHUNKED])
def test_an_answer_that_is_cut_off_is_never_taken_for_whole(wire):
    for end in range(len(wire)):
        answers = fed(wire[:end])
        assert not answers.is_complete
        with pytest.raises(BadAnswerError):
            answers.feed(b"")


def test_an_answer_without_a_length_ends_with_its_connection():
    answers = fed(OK + b"\r\nhello")
    assert not answers.is_complete
    answers.feed(b"")
    assert (answers.is_complete, answers.take_body(), answers.can_go_on) == (True, b"hello", False)


@pytest.mark.parametrize(
    "wire",
    [
        SIZED + b"H",
        SIZED + b"junk",
        SIZED + SIZED.replace(b"200", b"408"),
        OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello",
    ],
)
def test_a_connection_is_not_used_again_after_anything_unasked_or_a_goodbye(wire):
    answers = fed(wire)
    assert (answers.head.status, answers.take_body(), answers.can_go_on) == (200, b"hello", False)


@pytest.mark.parametrize("wire", [b"SSH-2.0-OpenSSH\r\n", OK + b"A: " + b"b" * MAX_HEAD], ids=len)
def test_what_is_no_answer_is_refused(wire):
    with pytest.raises(BadAnswerError):
        fed(wire)
