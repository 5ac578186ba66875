from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <cmath>

// Declared as a SIMD function, expf is taken from glibc's vector library.
#ifdef __x86_64__
extern "C" __attribute__((simd("notinbranch"), const)) float wide_exp(float) noexcept asm("expf");
__attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define wide_exp expf
#endif
static void fused(const float* g, const float* u, float* __restrict out, int64_t n) {
    for (int64_t i = 0; i < n; ++i) out[i] = g[i] * u[i] / (1 + wide_exp(-g[i]));
}

torch::Tensor wide_swiglu(torch::Tensor gate, torch::Tensor up) {
    auto y = torch::empty_like(gate);
    fused(gate.data_ptr<float>(), up.data_ptr<float>(), y.data_ptr<float>(), y.numel());
    return y;
}
"""
ext = load_inline("swiglu_vectorised", SOURCE, functions=["wide_swiglu"], extra_cflags=["-O3"])


class ModelNew(nn.Module):
    def forward(self, gate, up):
        return ext.wide_swiglu(gate.contiguous(), up.contiguous())
