import torch
from torch import nn

LEVEL = 2
FAMILY = "moe"
VARIANTS = {
    "tiny": (1024, 32, 2),
    "standard": (65536, 256, 8),
    "large": (524288, 256, 8),
    "awkward": (65521, 161, 6),
}
tokens, experts, k = VARIANTS["standard"]


class Model(nn.Module):
    """Choose each token's k experts, best first, and give their softmax weights and their numbers.
    Of equal logits the lower expert wins.
    """

    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, logits):
        ranked, chosen = logits.sort(dim=-1, descending=True, stable=True)
        return ranked[:, : self.k].softmax(dim=-1), chosen[:, : self.k].int()


def get_init_inputs():
    return [k]


def get_inputs():
    return [torch.randn(tokens, experts)]


def get_cost(logits):
    return logits.numel(), logits.nbytes + tokens * k * (logits.element_size() + 4)
