// fails: cpp_sources:3: error: 'cudaStream_t' was not declared in this scope
torch::Tensor run(torch::Tensor x) {
  cudaStream_t stream = nullptr;
  return x;
}
