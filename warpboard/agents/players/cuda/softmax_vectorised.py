from torch import nn
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor wide_softmax(torch::Tensor x);"
SOURCE = """
constexpr int THREADS = 512, HELD = 4;

template <typename Join>
__device__ float across_block(float value, float* warps, Join join) {
    for (int gap = 16; gap; gap /= 2) value = join(value, __shfl_xor_sync(~0u, value, gap));
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = warps[0];
    for (int warp = 1; warp < THREADS / 32; ++warp) value = join(value, warps[warp]);
    return value;
}

// The row stays in registers, so memory is read once and written once.
__global__ void row_in_registers(const float4* x, float4* y, int quads) {
    __shared__ float tops[THREADS / 32], sums[THREADS / 32];
    const size_t row = (size_t)blockIdx.x * quads;
    const float4 nothing = make_float4(-INFINITY, -INFINITY, -INFINITY, -INFINITY);
    float4 held[HELD];
    float top = -INFINITY, sum = 0;
    for (int k = 0, i = threadIdx.x; k < HELD; ++k, i += THREADS) {
        const float4 v = held[k] = i < quads ? x[row + i] : nothing;
        top = fmaxf(top, fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w)));
    }
    top = across_block(top, tops, [](float a, float b) { return fmaxf(a, b); });
    for (float4& v : held) {
        v = make_float4(expf(v.x - top), expf(v.y - top), expf(v.z - top), expf(v.w - top));
        sum += (v.x + v.y) + (v.z + v.w);
    }
    const float scale = 1 / across_block(sum, sums, [](float a, float b) { return a + b; });
    for (int k = 0, i = threadIdx.x; k < HELD; ++k, i += THREADS) {
        const float4 v = held[k];
        if (i < quads) y[row + i] = make_float4(v.x * scale, v.y * scale, v.z * scale, v.w * scale);
    }
}

torch::Tensor wide_softmax(torch::Tensor x) {
    const int cols = x.size(-1);
    TORCH_CHECK(cols % 4 == 0 && cols <= 4 * HELD * THREADS, "the row must fit in registers");
    auto y = torch::empty_like(x);
    row_in_registers<<<x.numel() / cols, THREADS>>>(
        (const float4*)x.data_ptr<float>(), (float4*)y.data_ptr<float>(), cols / 4);
    return y;
}
"""
ext = load_inline(
    "softmax_vectorised", DECLARATION, SOURCE, functions=["wide_softmax"], extra_cuda_cflags=["-O3"]
)


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.wide_softmax(x.contiguous())
