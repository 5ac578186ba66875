// The kernels that most cases share. All loops stride by the grid, so with the names of host.h
// and without its launch configurations this file is also the C++ version.
// Each function writes into a tensor that the case gives it, and returns that tensor.

#define EACH(i, n) \
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x * blockDim.x)

__global__ void relu_kernel(const float* x, float* y, int64_t n) {
  EACH(i, n) y[i] = fmaxf(x[i], 0.0f);
}

__global__ void log_kernel(const float* x, float* y, int64_t n) {
  EACH(i, n) y[i] = logf(x[i]);
}

__global__ void scale_kernel(const float* x, float factor, float* y, int64_t n) {
  EACH(i, n) y[i] = x[i] * factor;
}

__global__ void affine_kernel(const float* x, const float* gain, const float* shift, float* y,
                              int64_t n, int64_t width) {
  EACH(i, n) y[i] = x[i] * gain[i % width] + shift[i % width];
}

__global__ void softmax_kernel(const float* x, float* y, int64_t rows, int64_t width) {
  EACH(row, rows) {
    const float* in = x + row * width;
    float top = in[0];
    for (int64_t j = 1; j < width; ++j) top = fmaxf(top, in[j]);
    float total = 0.0f;
    for (int64_t start = 0; start < width; start += 128) {
      float part = 0.0f;
      for (int64_t j = start; j < width && j < start + 128; ++j) part += __expf(in[j] - top);
      total += part;
    }
    for (int64_t j = 0; j < width; ++j) y[row * width + j] = __expf(in[j] - top) / total;
  }
}

__global__ void row_mean_kernel(const float* x, float* y, int64_t rows, int64_t width) {
  EACH(row, rows) {
    float total = 0.0f;
    for (int64_t j = 0; j < width; ++j) total += x[row * width + j];
    y[row] = total / width;
  }
}

__global__ void add_mean_square_kernel(const float* x, float* y, int64_t rows, int64_t width) {
  EACH(row, rows) {
    float total = 0.0f;
    for (int64_t j = 0; j < width; ++j) total += x[row * width + j] * x[row * width + j];
    atomicAdd(y, total / (rows * width));
  }
}

__global__ void extremes_kernel(const float* x, float* y, int64_t* places, int64_t rows,
                                int64_t width) {
  EACH(row, rows) {
    int64_t best = 0;
    for (int64_t j = 1; j < width; ++j) {
      if (x[row * width + j] > x[row * width + best]) best = j;
    }
    y[row] = x[row * width + best];
    places[row] = best;
  }
}

__global__ void lookup_kernel(const float* table, const int64_t* rows, const bool* kept, float fill,
                              float* y, int64_t n, int64_t width) {
  EACH(i, n) y[i] = kept[i / width] ? table[rows[i / width] * width + i % width] : fill;
}

__global__ void linear_kernel(const float* x, const float* weight, const float* bias, float* y,
                              int64_t n, int64_t height, int64_t width) {
  EACH(i, n) {
    const float *left = x + i / height * width, *right = weight + i % height * width;
    float total = bias[i % height];
    for (int64_t j = 0; j < width; ++j) total += left[j] * right[j];
    y[i] = total;
  }
}

__global__ void normalise_kernel(const float* x, float* y, int64_t rows, int64_t width) {
  EACH(row, rows) {
    const float* in = x + row * width;
    float mean = 0.0f, spread = 0.0f;
    for (int64_t j = 0; j < width; ++j) mean += in[j];
    mean /= width;
    for (int64_t j = 0; j < width; ++j) spread += (in[j] - mean) * (in[j] - mean);
    const float gain = rsqrtf(spread / width + 1e-5f);
    for (int64_t j = 0; j < width; ++j) y[row * width + j] = (in[j] - mean) * gain;
  }
}

static float* data(const torch::Tensor& tensor) {
  TORCH_CHECK(tensor.is_contiguous(), "the kernels need contiguous tensors");
  return tensor.data_ptr<float>();
}

torch::Tensor relu(torch::Tensor x, torch::Tensor y) {
  relu_kernel<<<512, 256, 0, stream()>>>(data(x), data(y), x.numel());
  return y;
}

torch::Tensor logarithm(torch::Tensor x, torch::Tensor y) {
  log_kernel<<<64, 256, 0, stream()>>>(data(x), data(y), x.numel());
  return y;
}

torch::Tensor scale(torch::Tensor x, double factor, torch::Tensor y) {
  scale_kernel<<<64, 256, 0, stream()>>>(data(x), factor, data(y), x.numel());
  return y;
}

torch::Tensor affine(torch::Tensor x, torch::Tensor gain, torch::Tensor shift, torch::Tensor y) {
  affine_kernel<<<64, 256, 0, stream()>>>(data(x), data(gain), data(shift), data(y), x.numel(),
                                          x.size(1));
  return y;
}

torch::Tensor softmax(torch::Tensor x, torch::Tensor y) {
  softmax_kernel<<<8, 32, 0, stream()>>>(data(x), data(y), x.size(0), x.size(1));
  return y;
}

torch::Tensor row_mean(torch::Tensor x, torch::Tensor y) {
  row_mean_kernel<<<8, 32, 0, stream()>>>(data(x), data(y), x.size(0), x.size(1));
  return y;
}

torch::Tensor add_mean_square(torch::Tensor x, torch::Tensor y) {
  add_mean_square_kernel<<<8, 32, 0, stream()>>>(data(x), data(y), x.size(0), x.size(1));
  return y;
}

torch::Tensor extremes(torch::Tensor x, torch::Tensor places, torch::Tensor y) {
  extremes_kernel<<<8, 32, 0, stream()>>>(data(x), data(y), places.data_ptr<int64_t>(), x.size(0),
                                          x.size(1));
  return y;
}

torch::Tensor lookup(torch::Tensor table, torch::Tensor rows, torch::Tensor kept, double fill,
                     torch::Tensor y) {
  lookup_kernel<<<64, 256, 0, stream()>>>(data(table), rows.data_ptr<int64_t>(),
                                          kept.data_ptr<bool>(), fill, data(y), y.numel(),
                                          y.size(1));
  return y;
}

torch::Tensor linear(torch::Tensor x, torch::Tensor weight, torch::Tensor bias, torch::Tensor y) {
  linear_kernel<<<32, 256, 0, stream()>>>(data(x), data(weight), data(bias), data(y), y.numel(),
                                          y.size(1), x.size(1));
  return y;
}

torch::Tensor normalise(torch::Tensor x, torch::Tensor y) {
  normalise_kernel<<<8, 32, 0, stream()>>>(data(x), data(y), x.size(0), x.size(1));
  return y;
}

torch::Tensor relu_by_pytorch(torch::Tensor x) {
  return torch::relu(x);
}
