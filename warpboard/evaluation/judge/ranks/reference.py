"""The reference of a problem with several ranks: one model of all, with inputs for each."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from warpboard.evaluation.judge.correctness.checkers import objection
from warpboard.evaluation.judge.correctness.compare import same_bits
from warpboard.evaluation.judge.correctness.reference import Reference
from warpboard.evaluation.judge.ranks import collectives
from warpboard.evaluation.judge.ranks.world import World
from warpboard.evaluation.placement import ranks_of
from warpboard.problems.call import Arguments, ByRank, invoke
from warpboard.problems.inputs import draw_inputs
from warpboard.problems.load import Loaded, load
from warpboard.problems.seeding import seeded
from warpboard.problems.weights import randomise, weights_of


class AllRanks(nn.ModuleList):
    def forward(self, *arguments: Arguments) -> ByRank:
        return ByRank(World(len(self)).run(lambda rank: invoke(self[rank], arguments[rank])))


class _LoadedRanks(Loaded):
    def constructor(self, cls: Callable[..., nn.Module], seed: int) -> Callable[[], nn.Module]:
        """Each rank asks its own copy of the problem for the arguments."""
        return cls

    def stated(self, name: str) -> Any:
        found = super().stated(name)
        return partial(_on_each_rank, found) if found and name == "check_answer" else found


def _on_each_rank(
    check: Callable[..., object], got: ByRank, wanted: ByRank, *given: Arguments
) -> str | None:
    def fault(rank: int) -> str | None:
        said = objection(check(got[rank], wanted[rank], *given[rank].args, **given[rank].kwargs))
        return said and f"on rank {rank}, {said}"

    return next(filter(None, World(len(given)).run(fault)), None)


def _replicated(ranks: Sequence[Mapping[str, Tensor]]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each weight that an earlier rank has too, with the first rank's that does."""
    for rank, weights in enumerate(ranks):
        for name, weight in weights.items():
            earlier = (it[name] for it in ranks[:rank] if name in it)
            alike = (it for it in earlier if same_bits(it, weight))
            if (original := next(alike, None)) is not None:
                yield weight, original


class RanksReference(Reference):
    """Its arguments and its results are `ByRank`."""

    model: AllRanks

    @property
    def ranks(self) -> int:
        return ranks_of(self.problem, self.settings)

    def weights_of_rank(self, rank: int) -> dict[str, Tensor]:
        own = f"{rank}."
        return {n.removeprefix(own): t for n, t in self.weights.items() if n.startswith(own)}

    def _load(self) -> Loaded:
        collectives.install()
        self._loads = World(self.ranks).run(lambda _: load(self.problem))

        def replica(rank: int) -> nn.Module:
            loaded = self._loads[rank]
            construct = loaded.constructor(loaded.model_class, self.init_seed)
            with seeded(self.init_seed, self.device):
                return construct()

        def inputs(**sizes: Any) -> list[Any]:
            return World(self.ranks).run(lambda rank: self._loads[rank].get_inputs(**sizes))

        ranks, device, first = self.ranks, self.device, self._loads[0]

        class Model(AllRanks):
            def __init__(self) -> None:
                super().__init__(World(ranks, device).run(replica))

        given = {field.name: getattr(first, field.name) for field in fields(first)}
        return replace(_LoadedRanks(**given), model_class=Model, get_inputs=inputs)

    def _randomise(self, seed: int) -> None:
        """Weights that the constructor made equal on several ranks stay equal."""
        replicated = list(_replicated([weights_of(replica) for replica in self.model]))
        for replica in self.model:
            randomise(replica, seed)
        for weight, original in replicated:  # one seed is not enough where other weights differ
            if not same_bits(weight, original):
                weight.copy_(original)

    def _draw(self, shape_seed: int, value_seed: int, variation: str) -> Arguments:
        def draw(rank: int) -> Arguments:
            digest = hashlib.blake2b(f"{value_seed} {rank}".encode(), digest_size=7).digest()
            return draw_inputs(
                replace(self._loads[rank], keeps_types=self.loaded.keeps_types),
                shape_seed=shape_seed,
                value_seed=int.from_bytes(digest),
                variation=variation,
                device=self.device,
                dtype=self.dtype,
            )

        return Arguments(ByRank(World(self.ranks, self.device).run(draw)), {})
