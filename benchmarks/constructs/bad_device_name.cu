// fails: cuda_sources:3: error: identifier "lane_offset" is undefined
// flags: -O3
__global__ void affine(float* y) { y[lane_offset] = 1.f; }

torch::Tensor run(torch::Tensor x) { return x; }
