// route: slim
// binding: own
#include <torch/torch.h>

std::tuple<torch::Tensor, int> general(const std::vector<torch::Tensor>& xs,
                                       std::optional<double> by) {
  return {2 * xs[0] + by.value_or(1), xs.size()};
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.doc() = "A module of its own";
  m.def("general", &general).def("run", [](torch::Tensor x) {
    return std::get<0>(general({x}, std::nullopt));
  });
}
