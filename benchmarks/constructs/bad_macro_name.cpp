// fails: cpp_sources:4: error:
// HANDLE_TH_ERRORS is a macro in the stock headers, and not in the slim one.
torch::Tensor run(torch::Tensor x) {
  int HANDLE_TH_ERRORS = 1;
  return 2 * x + HANDLE_TH_ERRORS;
}
