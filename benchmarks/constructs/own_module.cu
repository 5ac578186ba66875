// route: split
// flags: -O3
// binding: own
#include <torch/extension.h>

__global__ void affine(float* y, int n, float by) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2.f * y[i] + by;
}

std::tuple<torch::Tensor, std::vector<int64_t>> general(std::vector<torch::Tensor> xs,
                                                        c10::optional<double> by) {
  auto y = xs[0].clone();
  affine<<<(y.numel() + 255) / 256, 256>>>(y.data_ptr<float>(), y.numel(), by.value_or(1));
  return {y, y.sizes().vec()};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("general", &general, "With a tuple, vectors and an optional");
  m.def("run", [](torch::Tensor x) { return std::get<0>(general({x}, c10::nullopt)); });
}
