"""A judge's device, and the runners that it starts there."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from warpboard.evaluation.handle import Handle, Resolver
from warpboard.evaluation.hardware import Gpu
from warpboard.evaluation.processes import Forker
from warpboard.evaluation.reference import Reference
from warpboard.evaluation.session import Session
from warpboard.evaluation.settings import JudgeSettings


@dataclass(frozen=True)
class Bench:
    settings: JudgeSettings
    gpu: Gpu | None
    hardware: str
    cache: Path
    forker: Forker
    resolve: Resolver

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if self.gpu else "cpu")

    @contextlib.contextmanager
    def session(
        self, reference: Reference, limit_s: float, compile_cache: Path | None
    ) -> Iterator[Session]:
        """A fresh runner, which is gone from the device when the block ends."""
        uuid = self.gpu.uuid if self.gpu else None
        handle = Handle(
            self.forker, self.settings, self.resolve, gpu_uuid=uuid, compile_cache=compile_cache
        )
        with contextlib.closing(Session(handle, reference, limit_s)) as session, handle:
            yield session
