// route: split
// flags: -O3
#include <cub/block/block_reduce.cuh>

constexpr int kThreads = 64;
using Reduce = cub::BlockReduce<float, kThreads>;

__global__ void affine(float* y) {
  __shared__ Reduce::TempStorage storage;
  float one = Reduce(storage).Sum(1.f / kThreads);
  if (threadIdx.x == 0) y[blockIdx.x] = 2.f * y[blockIdx.x] + one;
}

torch::Tensor run(torch::Tensor x) {
  auto y = x.clone();
  affine<<<y.numel(), kThreads>>>(y.data_ptr<float>());
  return y;
}
