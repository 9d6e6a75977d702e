// A sliding window over three spatial axes. Fewer are padded in front with axes of size one.

struct Window {
  int input[3], output[3], kernel[3], stride[3], pad[3], dilate[3];

  __device__ int inputs() const { return input[0] * input[1] * input[2]; }
  __device__ int outputs() const { return output[0] * output[1] * output[2]; }
  __device__ int taps() const { return kernel[0] * kernel[1] * kernel[2]; }
};

struct Point {
  int at[3];

  __device__ Point(int flat, const int (&sizes)[3])
      : at{flat / sizes[2] / sizes[1], flat / sizes[2] % sizes[1], flat % sizes[2]} {}
};

// The input position that a tap meets from a place of the output; -1 in the padding.
__device__ int input_of(const Window& window, const Point& place, const Point& tap) {
  int flat = 0;
  #pragma unroll
  for (int a = 0; a < 3; ++a) {
    const int at = place.at[a] * window.stride[a] - window.pad[a] + tap.at[a] * window.dilate[a];
    if (at < 0 || at >= window.input[a]) return -1;
    flat = flat * window.input[a] + at;
  }
  return flat;
}

// The place of the output from which a tap meets an input position; -1 if there is none.
__device__ int place_of(const Window& window, const Point& input, const Point& tap) {
  int flat = 0;
  #pragma unroll
  for (int a = 0; a < 3; ++a) {
    const int span = input.at[a] + window.pad[a] - tap.at[a] * window.dilate[a];
    const int at = span / window.stride[a];
    if (span < 0 || at * window.stride[a] != span || at >= window.output[a]) return -1;
    flat = flat * window.output[a] + at;
  }
  return flat;
}
