import torch
from torch import nn

LEVEL = 2
FAMILY = "optimiser"
VARIANTS = {
    "tiny": 131072,
    "standard": 16777216,
    "large": 134217728,
    "awkward": 16777259,
}
size = VARIANTS["standard"]


class Model(nn.Module):
    """One step of AdamW. Returns the new parameters and both new moments."""

    def __init__(self):
        super().__init__()
        self.lr, self.decay, self.step = 0.25, 0.1, 10
        self.beta1, self.beta2, self.eps = 0.9, 0.95, 1e-8

    def forward(self, param, grad, mean, square):
        mean = self.beta1 * mean + (1 - self.beta1) * grad
        square = self.beta2 * square + (1 - self.beta2) * grad * grad
        spread = (square / (1 - self.beta2**self.step)).sqrt() + self.eps
        update = mean / (1 - self.beta1**self.step) / spread
        return param - self.lr * (update + self.decay * param), mean, square


def get_init_inputs():
    return []


def get_inputs():
    return [*(torch.randn(size) for _ in range(3)), torch.empty(size).uniform_(0.05, 2)]


def get_cost(param, grad, mean, square):
    return 10 * size, 7 * param.nbytes
