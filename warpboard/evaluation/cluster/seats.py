"""Which workers a cluster should have."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Seat:
    """The place of one worker."""

    node_id: str
    host: str
    gpu: int | None
    """Which of the node's GPUs, counted from 0; Ray chooses the device."""
    judges: bool
    builders: int | None
    """Its share of the node's cores, where it has neighbours."""

    def __str__(self) -> str:
        node = f"node {self.node_id[:8]} ({self.host})"
        return node if self.gpu is None else f"a GPU of {node}"


def seats_of(nodes: Iterable[Mapping[str, Any]], *, on_gpu: bool) -> list[Seat]:
    """From `ray.nodes()`: a judge for each GPU, and a builder on each node that has none.

    On the CPU backend every node does both. A node that offers Ray no cores is left alone.
    """
    seats = []
    for node in nodes:
        if not node["Alive"]:
            continue
        where = node["NodeID"], node["NodeManagerAddress"]
        cores, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        if on_gpu and gpus:
            share = max(cores // gpus, 1) if gpus > 1 else None
            seats += [Seat(*where, gpu, judges=True, builders=share) for gpu in range(gpus)]
        elif cores:
            seats.append(Seat(*where, None, judges=not on_gpu, builders=None))
    return seats
