// Space-to-depth: NCHW images become channel-last ones whose pixels hold a block of theirs.
#include "window.cuh"

// A thread writes RUN of the PACKS in a pixel. With all of them, each one's place is a constant.
template <class From, class To, int WIDTH, int PACKS, int RUN, int CHANNELS, int ROWS, int COLUMNS>
__global__ void space_to_depth(const From* __restrict__ x, Vector<To, WIDTH>* __restrict__ y,
                               const Window window, unsigned threads) {
  if (thread_index() >= threads) return;
  const unsigned i = thread_index(), pixel = i / (PACKS / RUN), line = pixel / window.output[2];
  const int top = line % window.output[1] * window.stride[1] - window.pad[1];
  const int left = pixel % window.output[2] * window.stride[2] - window.pad[2];
  const unsigned height = window.input[1], width = window.input[2];
  x += line / window.output[1] * CHANNELS * height * width;
  Vector<To, WIDTH> result[RUN];
  #pragma unroll
  for (int k = 0; k < RUN * WIDTH; ++k) {
    const unsigned depth = i % (PACKS / RUN) * RUN * WIDTH + k, channel = depth / (ROWS * COLUMNS);
    const unsigned row = top + depth / COLUMNS % ROWS, column = left + depth % COLUMNS;
    const bool exists = channel < CHANNELS && row < height && column < width;
    const From value = exists ? x[(channel * height + row) * width + column] : convert<From>(0);
    result[k / WIDTH].at[k % WIDTH] = convert<To>(value);
  }
  #pragma unroll
  for (int n = 0; n < RUN; ++n) y[i * RUN + n] = result[n];
}
