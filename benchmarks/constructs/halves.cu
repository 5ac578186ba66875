// route: split
// flags: -O3
__global__ void scale(__half2* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = __hmul2(y[i], __float2half2_rn(2.f));
}

__global__ void shift(torch::PackedTensorAccessor32<at::BFloat16, 1, torch::RestrictPtrTraits> y,
                      __nv_bfloat16 by) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < y.size(0)) y[i] = float(y[i]) + __bfloat162float(by);
}

torch::Tensor run(torch::Tensor x) {
  int n = x.numel();
  auto h = x.to(torch::kHalf);
  scale<<<(n + 255) / 256, 256>>>(reinterpret_cast<__half2*>(h.data_ptr<at::Half>()), n / 2);
  auto b = h.to(torch::kBFloat16);
  shift<<<(n + 255) / 256, 256>>>(b.packed_accessor32<at::BFloat16, 1, torch::RestrictPtrTraits>(),
                                  __float2bfloat16(1.f));
  return b.to(torch::kFloat);
}
