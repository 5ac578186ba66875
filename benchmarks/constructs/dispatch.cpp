// route: slim
// flags: -O3
#include <torch/extension.h>

namespace {
template <typename T>
void affine(const T* x, T* y, int64_t n) {
  at::parallel_for(0, n, 64, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) y[i] = 2 * x[i] + 1;
  });
}
}  // namespace

torch::Tensor run(const torch::Tensor& x) {
  auto y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "affine", [&] {
    affine(x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.numel());
  });
  return y;
}
