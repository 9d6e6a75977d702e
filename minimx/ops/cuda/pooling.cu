// Pooling. An array is (outer, spatial, inner): the channels are in whichever the layout says.
#include "window.cuh"

enum Kind { MAX, SUM, AVG, AVG_INSIDE };

// A box of positions along the three axes.
struct Box {
  int first[3], stop[3];

  // Calls `visit(flat position)` in order, until it returns false.
  template <class Visit> __device__ void each(const int (&sizes)[3], Visit visit) const {
    for (int d = first[0]; d < stop[0]; ++d)
      for (int h = first[1]; h < stop[1]; ++h)
        for (int w = first[2]; w < stop[2]; ++w)
          if (!visit((d * sizes[1] + h) * sizes[2] + w)) return;
  }
};

// What the window covers from a place, of the input and, with `padded`, of its padding.
__device__ Box covered(const Window& window, int place, bool padded) {
  const Point point(place, window.output);
  Box box;
  for (int a = 0; a < 3; ++a) {
    const int start = point.at[a] * window.stride[a] - window.pad[a];
    const int margin = padded ? window.pad[a] : 0;
    box.first[a] = max(start, -margin);
    box.stop[a] = min(start + window.kernel[a], window.input[a] + margin);
  }
  return box;
}

template <Kind KIND> __device__ int divisor(const Window& window, int place) {
  if (KIND == SUM) return 1;
  const Box box = covered(window, place, KIND == AVG);
  int count = 1;
  for (int a = 0; a < 3; ++a) count *= max(box.stop[a] - box.first[a], 1);
  return count;
}

template <class T, Kind KIND>
__global__ void pool(const T* __restrict__ x, T* __restrict__ y, const Window window, int total,
                     int inner) {
  using W = Wide<T>;
  if (thread_index() >= total) return;
  const int i = thread_index(), place = i / inner % window.outputs();
  x += i / inner / window.outputs() * window.inputs() * inner + i % inner;
  W result = KIND == MAX ? -__int_as_float(0x7f800000) : 0.0f;
  covered(window, place, false).each(window.input, [&](int at) {
    result = KIND == MAX ? larger(result, W(x[at * inner])) : result + W(x[at * inner]);
    return true;
  });
  y[i] = T(KIND == MAX ? result : result / divisor<KIND>(window, place));
}

// A thread gathers one input's gradient from the places that cover it, so nothing is atomic.
template <class T, Kind KIND>
__global__ void pool_gradient(const T* __restrict__ dy, const T* __restrict__ x,
                              const T* __restrict__ y, T* __restrict__ dx, const Window window,
                              int total, int inner) {
  using W = Wide<T>;
  if (thread_index() >= total) return;
  const int i = thread_index(), own = i / inner % window.inputs();
  const int y_start = i / inner / window.inputs() * window.outputs() * inner + i % inner;
  const Point point(own, window.input);
  Box places;
  for (int a = 0; a < 3; ++a) {
    const int padded = point.at[a] + window.pad[a], past = padded - window.kernel[a];
    places.first[a] = past < 0 ? 0 : past / window.stride[a] + 1;
    places.stop[a] = min(padded / window.stride[a] + 1, window.output[a]);
  }
  W sum = 0;
  places.each(window.output, [&](int place) {
    const int j = y_start + place * inner;
    if constexpr (KIND == MAX) {
      const W top = y[j];
      const auto is_top = [&](int at) {
        const W value = x[i + (at - own) * inner];
        return value == top || value != value;
      };
      int first = -1;
      if (is_top(own))
        covered(window, place, false).each(window.input, [&](int at) { return !is_top(first = at); });
      if (first == own) sum += W(dy[j]);
    } else {
      sum += W(dy[j]) / divisor<KIND>(window, place);
    }
    return true;
  });
  dx[i] = T(sum);
}
