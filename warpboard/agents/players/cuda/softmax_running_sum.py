from torch import nn
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor one_pass(torch::Tensor x);"
SOURCE = """
__global__ void thread_per_row(float* values, int cols) {
    float* row = values + (size_t)blockIdx.x * cols;
    float sum = 0;
    for (int i = 0; i < cols; ++i) {
        const float e = expf(row[i]);
        row[i] = e / (sum += e);
    }
}

torch::Tensor one_pass(torch::Tensor x) {
    auto y = x.clone();
    thread_per_row<<<y.numel() / y.size(-1), 1>>>(y.data_ptr<float>(), y.size(-1));
    return y;
}
"""
ext = load_inline(
    "softmax_running_sum", DECLARATION, SOURCE, functions=["one_pass"], extra_cuda_cflags=["-O3"]
)


class ModelNew(nn.Module):
    def forward(self, x):
        return ext.one_pass(x.contiguous())
