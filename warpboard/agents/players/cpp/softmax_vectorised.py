from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
#include <cmath>

// glibc has vector versions of expf, which the compiler uses once it is told of them.
#ifdef __x86_64__
extern "C" __attribute__((simd("notinbranch"), const)) float vector_exp(float) noexcept asm("expf");
#define WIDE __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define vector_exp expf
#define WIDE
#endif

constexpr int LANES = 16;

WIDE static void one_row(const float* __restrict in, float* __restrict out, int64_t cols) {
    const int64_t whole = cols / LANES * LANES;
    float tops[LANES], sums[LANES] = {}, top = in[0], sum = 0;
    for (float& lane : tops) lane = top;
    for (int64_t i = 0; i < whole; i += LANES)
        #pragma GCC unroll 1
        for (int k = 0; k < LANES; ++k) tops[k] = in[i + k] > tops[k] ? in[i + k] : tops[k];
    for (float lane : tops) top = lane > top ? lane : top;
    for (int64_t i = whole; i < cols; ++i) top = in[i] > top ? in[i] : top;

    for (int64_t i = 0; i < cols; ++i) out[i] = vector_exp(in[i] - top);
    for (int64_t i = 0; i < whole; i += LANES)
        for (int k = 0; k < LANES; ++k) sums[k] += out[i + k];
    for (float lane : sums) sum += lane;
    for (int64_t i = whole; i < cols; ++i) sum += out[i];
    const float scale = 1 / sum;
    for (int64_t i = 0; i < cols; ++i) out[i] *= scale;
}

torch::Tensor wide_softmax(torch::Tensor x) {
    auto y = torch::empty_like(x);
    for (int64_t at = 0, cols = x.size(-1); at < x.numel(); at += cols)
        one_row(x.data_ptr<float>() + at, y.data_ptr<float>() + at, cols);
    return y;
}
"""
ext = load_inline("softmax_vectorised", SOURCE, functions=["wide_softmax"], extra_cflags=["-O3"])


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.wide_softmax(x.contiguous())
