import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 2
FAMILY = "loss"
VARIANTS = {
    "tiny": (64, 64, 1000),
    "standard": (1024, 1024, 32000),
    "large": (4096, 4096, 128256),
    "awkward": (1021, 771, 50257),
}
tokens, width, vocabulary = VARIANTS["standard"]


class Model(nn.Module):
    """A language model's head and loss: the cross-entropy of each token, which needs no stored
    logits.
    """

    def __init__(self, width, vocabulary):
        super().__init__()
        self.head = nn.Linear(width, vocabulary, bias=False)

    def forward(self, x, targets):
        return F.cross_entropy(self.head(x), targets, reduction="none")


def get_init_inputs():
    return [width, vocabulary]


def get_inputs():
    return [4 * torch.randn(tokens, width), torch.randint(vocabulary, (tokens,))]


def get_cost(x, targets):
    return 2 * x.numel() * vocabulary, x.nbytes + vocabulary * x[0].nbytes
