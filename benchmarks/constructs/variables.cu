// route: split
// flags: -O3
#include <torch/extension.h>

__constant__ float coefficients[2];
__device__ unsigned visits = 7, unused;
static __device__ const int kOne[] = {1};

__global__ void affine(float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  y[i] = coefficients[0] * y[i] + coefficients[1];
  atomicAdd(&visits, kOne[0]);
}

torch::Tensor run(torch::Tensor x) {
  auto y = x.clone();
  const float values[] = {2.f, 1.f};
  unsigned count = 0;
  cudaMemcpyToSymbol(coefficients, values, sizeof(coefficients));
  cudaMemcpyToSymbol(visits, &count, sizeof count);
  affine<<<(y.numel() + 255) / 256, 256>>>(y.data_ptr<float>(), y.numel());
  cudaMemcpyFromSymbol(&count, visits, sizeof count);
  TORCH_CHECK(count == y.numel(), "visited ", count);
  return y;
}
