// route: split
// flags: -O3
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

extern __shared__ float staged[];

template <int TILE>
__global__ void affine(float* y, int n) {
  cg::grid_group grid = cg::this_grid();
  for (int i = grid.thread_rank(); i < n; i += grid.size()) y[i] *= 2.f;
  grid.sync();
  for (int i = n - 1 - grid.thread_rank(); i >= 0; i -= grid.size()) {
    staged[TILE - 1 - threadIdx.x] = y[i];
    y[i] = staged[TILE - 1 - threadIdx.x] + 1.f;
  }
}

torch::Tensor run(torch::Tensor x) {
  constexpr int kTile = 16384, kBytes = kTile * sizeof(float);
  auto y = x.clone();
  float* data = y.data_ptr<float>();
  int n = y.numel(), resident = 0;
  auto kernel = affine<kTile>;
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, 128, kBytes);
  void* arguments[] = {&data, &n};
  cudaError_t status = cudaLaunchCooperativeKernel((void*)kernel, 4, 128, arguments, kBytes);
  TORCH_CHECK(resident > 0 && status == cudaSuccess, cudaGetErrorString(status));
  return y;
}
