// What only the cuda backend has.

template <int WARPS>
__global__ void shuffled_mean_kernel(const float* x, float* y, int64_t width) {
  __shared__ float parts[WARPS];
  float total = 0.0f;
  for (int64_t j = threadIdx.x; j < width; j += 32 * WARPS) total += x[blockIdx.x * width + j];
  for (int step = 16; step > 0; step /= 2) total += __shfl_xor_sync(0xffffffff, total, step);
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = total;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 1; warp < WARPS; ++warp) total += parts[warp];
    y[blockIdx.x] = __fdividef(total, width);
  }
}

__global__ void relu_by_fours_kernel(const float4* x, float4* y, int64_t n) {
  EACH(i, n) {
    const float4 v = __ldg(x + i);
    y[i] = make_float4(fmaxf(v.x, 0.0f), fmaxf(v.y, 0.0f), fmaxf(v.z, 0.0f), fmaxf(v.w, 0.0f));
  }
}

torch::Tensor shuffled_mean(torch::Tensor x, torch::Tensor y) {
  shuffled_mean_kernel<4><<<x.size(0), 128, 0, stream()>>>(data(x), data(y), x.size(1));
  return y;
}

torch::Tensor relu_by_fours(torch::Tensor x, torch::Tensor y) {
  relu_by_fours_kernel<<<64, 128, 0, stream()>>>(reinterpret_cast<float4*>(data(x)),
                                                 reinterpret_cast<float4*>(data(y)), x.numel() / 4);
  return y;
}

torch::Tensor pin_in_l2(torch::Tensor x) {
  int most = 0;
  cudaDeviceGetAttribute(&most, cudaDevAttrMaxPersistingL2CacheSize, x.get_device());
  cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, most);
  cudaStreamAttrValue value = {};
  value.accessPolicyWindow = {data(x), x.nbytes(), 1.0f, cudaAccessPropertyPersisting,
                              cudaAccessPropertyStreaming};
  cudaStreamSetAttribute(stream(), cudaStreamAttributeAccessPolicyWindow, &value);
  cudaGetLastError();  // a card without the feature just runs the kernel
  return x;
}

torch::Tensor write_nowhere(torch::Tensor x) {
  relu_kernel<<<1, 32, 0, stream()>>>(data(x), nullptr, x.numel());
  return x;
}
