from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
torch::Tensor saxpy(torch::Tensor x, torch::Tensor y) {
  auto out = torch::empty_like(x);
  const float *a = x.data_ptr<float>(), *b = y.data_ptr<float>();
  float* c = out.data_ptr<float>();
  for (int64_t i = 0, n = x.numel(); i < n; i++) c[i] = 2 * a[i] + b[i];
  return out;
}
"""
ops = load_inline("saxpy", SOURCE, functions=["saxpy"], extra_cflags=["-O3"])


class ModelNew(nn.Module):
    def forward(self, x, y):
        return ops.saxpy(x, y)
