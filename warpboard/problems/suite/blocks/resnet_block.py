import torch
import torch.nn.functional as F
from torch import nn

LEVEL = 3
FAMILY = "convolution"
VARIANTS = {
    "tiny": (2, 32, 8, 16, 16),
    "standard": (32, 256, 64, 56, 56),
    "large": (128, 512, 128, 56, 56),
    "awkward": (29, 251, 61, 53, 59),
}
batch, channels, inner, height, width = VARIANTS["standard"]


class Model(nn.Module):
    """ResNet's bottleneck block at inference: batch norm uses its running statistics."""

    def __init__(self, channels, inner):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, inner, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(inner)
        self.conv2 = nn.Conv2d(inner, inner, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(inner)
        self.conv3 = nn.Conv2d(inner, channels, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(channels)

    def forward(self, x):
        h = F.relu(self.bn1(self.conv1(x)))
        h = F.relu(self.bn2(self.conv2(h)))
        return F.relu(x + self.bn3(self.conv3(h)))


def get_init_inputs():
    return [channels, inner]


def get_inputs():
    return [torch.randn(batch, channels, height, width)]


def get_cost(x):
    # The 3 x 3 layer at a quarter of its direct count, which allows for Winograd's method.
    return batch * height * width * inner * (4 * channels + 18 * inner // 4), 2 * x.nbytes
