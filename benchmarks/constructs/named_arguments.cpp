// route: header
// binding: own
torch::Tensor run(torch::Tensor x, double by) {
  return torch::nn::functional::relu(2 * x + by);
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run, py::arg("x"), py::arg("by") = 1.0); }
