from torch import nn
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor wide_swiglu(torch::Tensor gate, torch::Tensor up);"
SOURCE = """
__device__ float glu(float g, float u) { return g * u / (1 + expf(-g)); }

__global__ void four_each(const float* gate, const float* up, float* y, int64_t n) {
    const int64_t i = 4 * ((int64_t)blockIdx.x * blockDim.x + threadIdx.x);
    if (i + 4 <= n) {
        const float4 g = *(const float4*)(gate + i), u = *(const float4*)(up + i);
        *(float4*)(y + i) =
            make_float4(glu(g.x, u.x), glu(g.y, u.y), glu(g.z, u.z), glu(g.w, u.w));
    } else {
        for (int64_t k = i; k < n; ++k) y[k] = glu(gate[k], up[k]);
    }
}

torch::Tensor wide_swiglu(torch::Tensor gate, torch::Tensor up) {
    auto y = torch::empty_like(gate);
    const int64_t n = y.numel(), blocks = (n + 1023) / 1024;
    four_each<<<blocks, 256>>>(
        gate.data_ptr<float>(), up.data_ptr<float>(), y.data_ptr<float>(), n);
    return y;
}
"""
ext = load_inline(
    "swiglu_vectorised", DECLARATION, SOURCE, functions=["wide_swiglu"], extra_cuda_cflags=["-O3"]
)


class ModelNew(nn.Module):
    def forward(self, gate, up):
        return ext.wide_swiglu(gate.contiguous(), up.contiguous())
