from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <cmath>

torch::Tensor swiglu(torch::Tensor gate, torch::Tensor up) {
    auto y = torch::empty_like(gate);
    const float *g = gate.data_ptr<float>(), *u = up.data_ptr<float>();
    float* out = y.data_ptr<float>();
    for (int64_t i = 0, n = y.numel(); i < n; ++i) out[i] = g[i] / (1 + std::exp(-g[i])) * u[i];
    return y;
}
"""
ext = load_inline("swiglu_plain", SOURCE, functions=["swiglu"], extra_cflags=["-O3"])


class ModelNew(nn.Module):
    def forward(self, gate, up):
        return ext.swiglu(gate.contiguous(), up.contiguous())
