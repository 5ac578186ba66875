import torch
from torch import nn

LEVEL = 1
FAMILY = "loss"
VARIANTS = {
    "tiny": (128, 1000),
    "standard": (512, 32000),
    "large": (1024, 128256),
    "awkward": (383, 50257),
}
rows, classes = VARIANTS["standard"]


class Model(nn.Module):
    """A distillation loss: for each row of logits, KL(teacher || student)."""

    def forward(self, student, teacher):
        log_q, log_p = student.log_softmax(dim=-1), teacher.log_softmax(dim=-1)
        return (log_p.exp() * (log_p - log_q)).sum(dim=-1)


def get_init_inputs():
    return []


def get_inputs():
    return [4 * torch.randn(rows, classes), 4 * torch.randn(rows, classes)]


def get_cost(student, teacher):
    return 6 * student.numel(), student.nbytes + teacher.nbytes
