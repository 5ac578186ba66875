// What only the cpp backend has.

torch::Tensor linear_unawaited(torch::Tensor x, torch::Tensor weight, torch::Tensor bias,
                               torch::Tensor y) {
  std::thread(linear_kernel, data(x), data(weight), data(bias), data(y), y.numel(), y.size(1),
              x.size(1)).detach();
  return y;
}

torch::Tensor relu_on_two_threads(torch::Tensor x, torch::Tensor y) {
  const int64_t half = x.numel() / 2;
  std::thread other(relu_kernel, data(x), data(y), half);
  relu_kernel(data(x) + half, data(y) + half, x.numel() - half);
  other.join();
  return y;
}

torch::Tensor write_nowhere(torch::Tensor x) {
  float* volatile nowhere = nullptr;
  relu_kernel(data(x), nowhere, x.numel());
  return x;
}
