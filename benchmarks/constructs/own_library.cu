// route: split
// flags: -O3
// binding: library
#include <torch/library.h>

__global__ void affine(float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2.f * y[i] + 1.f;
}

at::Tensor run(const at::Tensor& x) {
  auto y = x.clone();
  affine<<<(y.numel() + 255) / 256, 256>>>(y.data_ptr<float>(), y.numel());
  return y;
}

TORCH_LIBRARY(own_library_cu, m) { m.def("run(Tensor x) -> Tensor"); }
TORCH_LIBRARY_IMPL(own_library_cu, CUDA, m) { m.impl("run", &run); }
