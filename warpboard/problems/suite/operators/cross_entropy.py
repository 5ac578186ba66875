import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 1
FAMILY = "loss"
VARIANTS = {
    "tiny": (128, 1000),
    "standard": (1024, 32000),
    "large": (2048, 128256),
    "awkward": (769, 50257),
}
rows, classes = VARIANTS["standard"]


class Model(nn.Module):
    """The cross-entropy of each row of logits against its target class."""

    def forward(self, logits, targets):
        return F.cross_entropy(logits, targets, reduction="none")


def get_init_inputs():
    return []


def get_inputs():
    return [torch.randn(rows, classes), torch.randint(classes, (rows,))]


def get_cost(logits, targets):
    return 2 * logits.numel(), logits.nbytes + targets.nbytes
