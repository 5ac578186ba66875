from torch import nn
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor gated(torch::Tensor gate, torch::Tensor up);"
SOURCE = """
__global__ void scale(const float* gate, float* y) { y[blockIdx.x] *= siluf(gate[blockIdx.x]); }

torch::Tensor gated(torch::Tensor gate, torch::Tensor up) {
    auto y = up.clone();
    scale<<<y.numel(), 1>>>(gate.data_ptr<float>(), y.data_ptr<float>());
    return y;
}
"""
ext = load_inline(
    "swiglu_headerless", DECLARATION, SOURCE, functions=["gated"], no_implicit_headers=True
)


class ModelNew(nn.Module):
    def forward(self, gate, up):
        return ext.gated(gate.contiguous(), up.contiguous())
