// route: split
// flags: -O3 --use_fast_math -DSCALE_FACTOR=2.f -Xptxas -v -maxrregcount=64
#define DEVICE_INLINE __device__ __forceinline__
#define CHECK_INPUT(x) TORCH_CHECK(x.is_cuda(), #x " must be on the GPU { <<<")
#define LAUNCH(name, width, ...)                     \
  do {                                               \
    name##_kernel<width>                             \
        <<<min(blocks, 1024), 128>>>(__VA_ARGS__);   \
  } while (0)

#ifndef SCALE_FACTOR
#define SCALE_FACTOR 0.f
#endif

DEVICE_INLINE float affine(float v) {
#if __CUDA_ARCH__ >= 700
  return fmaf(v, SCALE_FACTOR, 1.f);
#else
  return v * SCALE_FACTOR + 1.f;
#endif
}

__host__ __device__ int divide_up(int a, int b) { return (a + b - 1) / b; }

template <int WIDTH>
__global__ void affine_kernel(float* y, int n) {
  assert(n > 0);
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < divide_up(n, WIDTH);
       i += gridDim.x * blockDim.x) {
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) y[i * WIDTH + j] = affine(y[i * WIDTH + j]);
  }
}

torch::Tensor run(torch::Tensor x) {
  CHECK_INPUT(x);
  auto y = x.clone();
  int n = y.numel(), blocks = divide_up(n, 128);
  if (n % 4 == 0) LAUNCH(affine, 4, y.data_ptr<float>(), n);
  else LAUNCH(affine, 1, y.data_ptr<float>(), n);
  return y;
}
