import socket
import sys

import pytest

from warpboard.errors import UsageError
from warpboard.evaluation.cluster.evaluator import RayEvaluator
from warpboard.evaluation.cluster.seats import seats_of
from warpboard.evaluation.settings import JudgeSettings

NODES = [
    {"NodeID": name, "NodeManagerAddress": name, "Alive": alive, "Resources": resources}
    for name, alive, resources in [
        ("head", True, {}),
        ("cores", True, {"CPU": 32.0}),
        ("cards", True, {"CPU": 16.0, "GPU": 2.0}),
        ("gone", False, {"CPU": 8.0, "GPU": 8.0}),
    ]
]


def test_gpus_judge_and_nodes_without_one_build():
    seats = [(s.host, s.gpu, s.judges, s.builders) for s in seats_of(NODES, on_gpu=True)]
    assert seats == [("cores", None, False, None), ("cards", 0, True, 8), ("cards", 1, True, 8)]


def test_on_the_cpu_backend_every_node_with_cores_judges_once():
    seats = [(seat.host, seat.gpu, seat.judges) for seat in seats_of(NODES, on_gpu=False)]
    assert seats == [("cores", None, True), ("cards", None, True)]


async def refusal(address):
    with pytest.raises(UsageError) as raised:
        await RayEvaluator(JudgeSettings(), address).__aenter__()
    return str(raised.value)


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "warpboard[ray]" in await refusal("not an address")


@pytest.mark.parametrize("address", ["6379", "head:port", "head:99999", ":1", "a/b:1"])
async def test_a_malformed_address_is_refused(address):
    assert "is not a Ray address" in await refusal(address)


async def test_a_closed_port_is_refused_at_once():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert "No Ray cluster answers" in await refusal(f"127.0.0.1:{unheard.getsockname()[1]}")
