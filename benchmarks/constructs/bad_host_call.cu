// fails: calling a __host__ function
// flags: -O3
float twice(float v) { return 2 * v; }

__global__ void affine(float* y) { *y = twice(*y); }

torch::Tensor run(torch::Tensor x) { return x; }
