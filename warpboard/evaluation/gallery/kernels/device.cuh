#include <c10/cuda/CUDAStream.h>
#include <cuda_runtime.h>

static cudaStream_t stream() { return c10::cuda::getCurrentCUDAStream(); }
