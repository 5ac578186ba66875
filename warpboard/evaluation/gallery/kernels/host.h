// A CPU as a grid of one thread.
#include <cmath>
#include <thread>

#define __global__ static
#define __expf std::exp
#define rsqrtf(value) (1.0f / std::sqrt(value))
#define atomicAdd(address, value) (*(address) += (value))

static const struct { int x; } blockIdx{0}, threadIdx{0}, blockDim{1}, gridDim{1};
