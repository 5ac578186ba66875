// route: split
// flags: -O3
enum class Step { scale, shift };

struct Twice {
  float factor;
  __host__ __device__ Twice() : factor{2.f} {}
  __device__ float operator()(float v) const { return __fmul_rn(v, factor); }
};

template <int BLOCK, Step STEP, bool CHECKED = (BLOCK > 32), typename Op>
__global__ void __launch_bounds__(BLOCK) apply(float* y, int n, Op op);

template <int BLOCK, Step STEP, bool CHECKED, typename Op>
__global__ void __launch_bounds__(BLOCK) apply(float* y, int n, Op op) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  if (CHECKED && i >= n) return;
  if constexpr (STEP == Step::scale) y[i] = op(y[i]);
  else y[i] += 1.f;
}

template <int N>
__global__ void nothing(float*) {}
template <>
__global__ void nothing<1>(float* y) { if (threadIdx.x > 64) *y = 0; }
template __global__ void nothing<2>(float*);

template <int BLOCK>
static void both(float* y, int n) {
  apply<BLOCK, Step::scale><<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(y, n, Twice());
  apply<BLOCK, Step::shift><<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(y, n, Twice());
}

torch::Tensor run(torch::Tensor x) {
  auto y = x.clone();
  nothing<1><<<1, 1>>>(y.data_ptr<float>());
  nothing<2><<<1, 1>>>(y.data_ptr<float>());
  if (false) both<64>(nullptr, 0);
  both<128>(y.data_ptr<float>(), y.numel());
  return y;
}
