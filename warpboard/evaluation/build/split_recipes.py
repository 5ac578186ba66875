"""The ways to compile `cuda.cu`, fastest first."""

from warpboard.evaluation.build.extension import Extension
from warpboard.evaluation.build.parts import Parts
from warpboard.evaluation.build.recipes import Ladder


def cuda_ladder(extension: Extension, arch: str, store: Parts) -> Ladder:
    yield from ()
    return "doubtful"
