from torch import nn
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor swiglu(torch::Tensor gate, torch::Tensor up);"
SOURCE = """
__global__ void one_each(const float* g, const float* u, float* out, int64_t n) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = g[i] / (1 + expf(-g[i])) * u[i];
}

torch::Tensor swiglu(torch::Tensor gate, torch::Tensor up) {
    auto y = torch::empty_like(gate);
    one_each<<<(y.numel() + 127) / 128, 128>>>(
        gate.data_ptr<float>(), up.data_ptr<float>(), y.data_ptr<float>(), y.numel());
    return y;
}
"""
ext = load_inline(
    "swiglu_plain", DECLARATION, SOURCE, functions=["swiglu"], extra_cuda_cflags=["-O3"]
)


class ModelNew(nn.Module):
    def forward(self, gate, up):
        return ext.swiglu(gate.contiguous(), up.contiguous())
