// route: slim
// flags: -O2 -funroll-loops
#include <algorithm>
#include <cmath>
#include <vector>

torch::Tensor run(torch::Tensor x) {
  auto rows = x.view({-1, 8});
  auto y = torch::zeros({rows.size(0), 8}, x.options());
  auto in = rows.accessor<float, 2>(), out = y.accessor<float, 2>();
  std::vector<float> weights(8);
  for (int64_t r = 0; r < rows.size(0); ++r) {
    for (int c = 0; c < 8; ++c) weights[c] = std::exp(0.f * in[r][c]);
    float py = *std::max_element(weights.begin(), weights.end());
    for (int c = 0; c < 8; ++c) out[r][c] = 2 * in[r][c] + py;
  }
  return y.view_as(x);
}
