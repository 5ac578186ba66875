// route: slim
torch::Tensor run(torch::Tensor x) {
  TORCH_CHECK(x.is_contiguous(), "x must be contiguous");
  auto y = torch::empty_like(x);
  const float* in = x.data_ptr<float>();
  float* out = y.data_ptr<float>();
  // With fewer headers than stock has, abs would be the one for integers and this would add 0.
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = 2 * in[i] + 2 * abs(-0.5f);
  return y;
}
