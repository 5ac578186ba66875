from torch import nn
from torch.utils.cpp_extension import load_inline

SOURCE = """
__global__ void saxpy_kernel(const float4* x, const float4* y, float4* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 a = x[i], b = y[i];
  out[i] = make_float4(2 * a.x + b.x, 2 * a.y + b.y, 2 * a.z + b.z, 2 * a.w + b.w);
}

torch::Tensor saxpy(torch::Tensor x, torch::Tensor y) {
  auto out = torch::empty_like(x);
  int n = x.numel() / 4;
  saxpy_kernel<<<(n + 255) / 256, 256>>>(
      (const float4*)x.data_ptr(), (const float4*)y.data_ptr(), (float4*)out.data_ptr(), n);
  return out;
}
"""
DECLARATION = "torch::Tensor saxpy(torch::Tensor x, torch::Tensor y);"
ops = load_inline("saxpy", DECLARATION, SOURCE, functions=["saxpy"])


class ModelNew(nn.Module):
    def forward(self, x, y):
        return ops.saxpy(x, y)
