// Space-to-depth: NCHW images become channel-last ones whose pixels hold a block of theirs.
#include "window.cuh"

// A thread writes one pack of the `packs` in a pixel.
template <class From, class To, int WIDTH, int CHANNELS, int ROWS, int COLUMNS>
__global__ void space_to_depth(const From* __restrict__ x, Vector<To, WIDTH>* __restrict__ y,
                               const Window window, unsigned total, unsigned packs) {
  if (thread_index() >= total) return;
  const unsigned i = thread_index(), pixel = i / packs, line = pixel / window.output[2];
  const int top = line % window.output[1] * window.stride[1] - window.pad[1];
  const int left = pixel % window.output[2] * window.stride[2] - window.pad[2];
  const unsigned height = window.input[1], width = window.input[2];
  x += line / window.output[1] * CHANNELS * height * width;
  Vector<To, WIDTH> result;
  #pragma unroll
  for (int k = 0; k < WIDTH; ++k) {
    const unsigned depth = i % packs * WIDTH + k, channel = depth / (ROWS * COLUMNS);
    const unsigned row = top + depth / COLUMNS % ROWS, column = left + depth % COLUMNS;
    const bool exists = channel < CHANNELS && row < height && column < width;
    result.at[k] = exists ? convert<To>(x[(channel * height + row) * width + column]) : convert<To>(0);
  }
  y[i] = result;
}
