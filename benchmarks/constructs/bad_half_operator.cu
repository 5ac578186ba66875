// fails: no operator "+" matches
// flags: -O3
__global__ void affine(__half* y) { y[0] = y[1] + y[2]; }

torch::Tensor run(torch::Tensor x) { return x; }
