from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <algorithm>
#include <cmath>

torch::Tensor row_softmax(torch::Tensor x) {
    auto y = torch::empty_like(x);
    const int64_t cols = x.size(-1);
    for (int64_t start = 0; start < x.numel(); start += cols) {
        const float* in = x.data_ptr<float>() + start;
        float* out = y.data_ptr<float>() + start;
        const float top = *std::max_element(in, in + cols);
        double sum = 0;
        for (int64_t i = 0; i < cols; ++i) sum += out[i] = std::exp(in[i] - top);
        for (int64_t i = 0; i < cols; ++i) out[i] /= sum;
    }
    return y;
}
"""
ext = load_inline("softmax_plain", SOURCE, functions=["row_softmax"], extra_cflags=["-O3"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.row_softmax(x.contiguous())
