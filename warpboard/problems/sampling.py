"""Looking at a large tensor without reading gigabytes."""

from torch import Tensor

SAMPLE = 2**16  # enough elements to show a typical size, or to refute nearly any wrong answer


def thinned(tensor: Tensor, about: int = SAMPLE) -> Tensor:
    """Evenly spaced elements; all of them if there are fewer than twice `about`.

    The step is odd, so that it meets every column of rows whose length is a power of two.
    """
    return tensor.reshape(-1)[:: tensor.numel() // about | 1]
