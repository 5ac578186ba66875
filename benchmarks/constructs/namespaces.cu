// route: split
// flags: -O3
namespace {
constexpr int kThreads = 128;
template <typename T>
__global__ void scale(T* y, int n) {
  int i = blockIdx.x * kThreads + threadIdx.x;
  if (i < n) y[i] *= 2;
}
}  // namespace

namespace outer::inner {
static __global__ void shift(float* y, int n, float by) {
  int i = blockIdx.x * kThreads + threadIdx.x;
  if (i < n) y[i] += by;
}
}  // namespace outer::inner

extern "C" {
__global__ void idle() {}
}

torch::Tensor run(torch::Tensor x) {
  auto y = x.clone();
  int n = y.numel();
  dim3 grid((n + kThreads - 1) / kThreads);
  idle<<<1, 1>>>();
  scale<<<grid, kThreads>>>(y.data_ptr<float>(), n);
  ::outer::inner::shift<<<grid, kThreads>>>(y.data_ptr<float>(), n, 1.f);
  return y;
}
