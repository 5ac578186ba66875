"""The ways in which compatible servers split a Chat Completions stream."""

import pytest

from warpboard.agents.providers.chat_stream import Gathered

A, B = ("a", '{"x": 1}'), ("b", '{"y": 2}')


def piece(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def gathered(*deltas):
    stream = Gathered()
    for delta in deltas:
        stream.add({"choices": [{"delta": delta}]})
    return stream.completion()["choices"][0]["message"]


SPLITS = {
    "no index": ([piece(*A, id="1"), piece("b", '{"y"', id="2"), piece(None, ": 2}")], [A, B]),
    "one index for all": ([piece(*A, id="1", index=0), piece(*B, id="2", index=0)], [A, B]),
    "one index and no ids": ([piece(*A, index=0), piece(*A, index=0)], [A, A]),
    "interleaved by id": (
        [piece("a", '{"x"', id="1"), piece(*B, id="2"), piece(None, ": 1}", id="1")],
        [A, B],
    ),
    "name and id repeated": (
        [piece("a", part, id="1", index=0) for part in ('{"x"', ": 1}", "")],
        [A],
    ),
    "a new id for each piece": (
        [piece("a", '{"x"', id="1", index=0), piece(None, ": 1}", id="2", index=0)],
        [A],
    ),
    "name split": ([piece("a", index=0), piece("b", "{}", index=0)], [("ab", "{}")]),
    "arguments as an object": ([piece("a", {"x": 1}, index=0)], [A]),
}


@pytest.mark.parametrize("split", SPLITS)
def test_calls_are_put_back_together(split):
    pieces, calls = SPLITS[split]
    message = gathered(*({"tool_calls": [one]} for one in pieces))
    assert [tuple(call["function"].values()) for call in message["tool_calls"]] == calls


def test_the_pieces_of_signed_reasoning_are_joined_and_encrypted_blocks_are_not():
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted"}
    pieces = [text | {"text": "One "}, text | {"text": "pass."}, text | {"signature": "s"}]
    pieces += [sealed | {"data": "1"}, sealed | {"data": "2"}]
    message = gathered(*({"reasoning_details": [one]} for one in pieces))
    joined = text | {"text": "One pass.", "signature": "s"}
    assert message["reasoning_details"] == [joined, *pieces[3:]]


def test_content_may_be_null_or_a_list_of_parts():
    parts = {"content": [{"type": "text", "text": "b"}]}
    assert gathered(None, {"content": None}, {"content": "a"}, parts) == {"content": "ab"}
