from torch import nn
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor row_softmax(torch::Tensor x);"
SOURCE = """
__global__ void warp_per_row(const float* x, float* y, int cols) {
    const float* in = x + (size_t)blockIdx.x * cols;
    float* out = y + (size_t)blockIdx.x * cols;
    float top = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < cols; i += 32) top = fmaxf(top, in[i]);
    for (int gap = 16; gap; gap /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, gap));
    for (int i = threadIdx.x; i < cols; i += 32) sum += expf(in[i] - top);
    for (int gap = 16; gap; gap /= 2) sum += __shfl_xor_sync(~0u, sum, gap);
    for (int i = threadIdx.x; i < cols; i += 32) out[i] = expf(in[i] - top) / sum;
}

torch::Tensor row_softmax(torch::Tensor x) {
    auto y = torch::empty_like(x);
    const int cols = x.size(-1);
    warp_per_row<<<x.numel() / cols, 32>>>(x.data_ptr<float>(), y.data_ptr<float>(), cols);
    return y;
}
"""
ext = load_inline(
    "softmax_plain", DECLARATION, SOURCE, functions=["row_softmax"], extra_cuda_cflags=["-O3"]
)


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.row_softmax(x.contiguous())
