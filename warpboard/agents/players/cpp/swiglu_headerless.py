from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
torch::Tensor gated(torch::Tensor gate, torch::Tensor up) {
    auto y = up.clone();
    for (int64_t i = 0; i < y.numel(); ++i)
        y.data_ptr<float>()[i] *= siluf(gate.data_ptr<float>()[i]);
    return y;
}
"""
ext = load_inline("swiglu_headerless", SOURCE, functions=["gated"], no_implicit_headers=True)


class ModelNew(nn.Module):
    def forward(self, gate, up):
        return ext.gated(gate.contiguous(), up.contiguous())
