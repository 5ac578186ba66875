from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <cmath>

torch::Tensor one_pass(torch::Tensor x) {
    auto y = x.clone();
    float* values = y.data_ptr<float>();
    float sum = 0;
    for (int64_t i = 0, n = y.numel(), cols = y.size(-1); i < n; ++i) {
        const float e = std::exp(values[i]);
        sum = i % cols ? sum + e : e;
        values[i] = e / sum;
    }
    return y;
}
"""
ext = load_inline("softmax_running_sum", SOURCE, functions=["one_pass"], extra_cflags=["-O3"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.one_pass(x.contiguous())
