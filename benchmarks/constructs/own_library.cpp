// route: slim
// binding: library
torch::Tensor run(const torch::Tensor& x) { return 2 * x + 1; }

TORCH_LIBRARY(own_library_cpp, m) { m.def("run", run); }
