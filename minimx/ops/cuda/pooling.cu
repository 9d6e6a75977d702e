// Pooling. An array is (outer, spatial, inner): the channels are in whichever the layout says.
// A thread takes a pack of WIDTH along `inner`.
#include "window.cuh"

// RECORDED is a maximum whose tap is kept for the gradient.
enum Kind { MAX, SUM, AVG, AVG_INSIDE, RECORDED };

// Only the last AXES of a window's three are real. A small window has its SIDE and STEP built in,
// which unrolls the loops and puts all their loads in flight at once; for others they are 0.
template <int AXES_, int SIDE_, int STEP_> struct Form {
  static constexpr int AXES = AXES_, SIDE = SIDE_, STEP = STEP_;
  static constexpr int OVERLAP = SIDE ? (SIDE + STEP - 1) / (STEP + !STEP) : 0;
};

// A thread's place in an array of these sizes.
template <int AXES> struct Position {
  unsigned outer, inner;
  int at[3] = {};

  __device__ Position(unsigned i, unsigned inners, const int (&sizes)[3])
      : outer(i / inners), inner(i % inners) {
    #pragma unroll
    for (int a = 2; a >= 3 - AXES; --a) at[a] = outer % sizes[a], outer /= sizes[a];
  }
};

// A box of positions along the three axes.
struct Box {
  int first[3] = {}, stop[3] = {1, 1, 1};

  // Calls `use(position, load(position))` in order. If SPAN is not 0, no side is longer.
  template <int AXES, int SPAN, class Load, class Use>
  __device__ void each(Load load, Use use) const {
    for (int d = first[0]; d < stop[0]; ++d) {
      if constexpr (SPAN > 0) {
        constexpr int COUNT = AXES > 1 ? SPAN * SPAN : SPAN;
        decltype(load(first)) loaded[COUNT];
        #pragma unroll
        for (int n = 0; n < 2 * COUNT; ++n) {
          const int at[3] = {d, first[1] + n % COUNT / SPAN, first[2] + n % SPAN};
          if (at[1] >= stop[1] || at[2] >= stop[2]) continue;
          if (n < COUNT) loaded[n] = load(at); else use(at, loaded[n - COUNT]);
        }
      } else {
        for (int h = first[1]; h < stop[1]; ++h)
          for (int w = first[2]; w < stop[2]; ++w) {
            const int at[3] = {d, h, w};
            use(at, load(at));
          }
      }
    }
  }
};

__device__ unsigned flat(const int (&at)[3], const int (&sizes)[3]) {
  return (at[0] * sizes[1] + at[1]) * sizes[2] + at[2];
}

// What the window covers from a place, of the input and, with `padded`, of its padding.
template <int AXES> __device__ Box covered(const Window& window, const int (&place)[3], bool padded) {
  Box box;
  #pragma unroll
  for (int a = 3 - AXES; a < 3; ++a) {
    const int start = place[a] * window.stride[a] - window.pad[a];
    const int margin = padded ? window.pad[a] : 0;
    box.first[a] = max(start, -margin);
    box.stop[a] = min(start + window.kernel[a], window.input[a] + margin);
  }
  return box;
}

// The places from which the window covers a position of the input.
template <class F> __device__ Box covering(const Window& window, const int (&input)[3]) {
  Box box;
  #pragma unroll
  for (int a = 3 - F::AXES; a < 3; ++a) {
    const unsigned padded = input[a] + window.pad[a], stride = F::STEP ? F::STEP : window.stride[a];
    box.first[a] = padded < window.kernel[a] ? 0 : (padded - window.kernel[a]) / stride + 1;
    box.stop[a] = min(int(padded / stride) + 1, window.output[a]);
  }
  return box;
}

template <int AXES>
__device__ int tap_between(const Window& window, const int (&place)[3], const int (&input)[3]) {
  int tap = 0;
  #pragma unroll
  for (int a = 3 - AXES; a < 3; ++a)
    tap = tap * window.kernel[a] + input[a] + window.pad[a] - place[a] * window.stride[a];
  return tap;
}

template <Kind KIND, int AXES> __device__ int divisor(const Window& window, const int (&place)[3]) {
  if (KIND != AVG && KIND != AVG_INSIDE) return 1;
  const Box box = covered<AXES>(window, place, KIND == AVG);
  int count = 1;
  for (int a = 0; a < 3; ++a) count *= max(box.stop[a] - box.first[a], 1);
  return count;
}

template <class T, Kind KIND, int WIDTH, class F>
__global__ void pool(const Vector<T, WIDTH>* __restrict__ x, Vector<T, WIDTH>* y,
                     Vector<unsigned char, WIDTH>* taps, const Window window, unsigned total,
                     unsigned inner) {
  using W = Wide<T>;
  constexpr int AXES = F::AXES;
  if (thread_index() >= total) return;
  const unsigned i = thread_index();
  const Position<AXES> place(i, inner, window.output);
  x += place.outer * window.inputs() * inner + place.inner;
  const Box box = covered<AXES>(window, place.at, false);
  constexpr bool IS_MAX = KIND == MAX || KIND == RECORDED;
  W results[WIDTH];
  int winners[WIDTH];
  for (int k = 0; k < WIDTH; ++k) {
    results[k] = IS_MAX ? -__int_as_float(0x7f800000) : 0.0f;
    winners[k] = tap_between<AXES>(window, place.at, box.first);
  }
  const auto load = [&](const int (&at)[3]) { return x[flat(at, window.input) * inner]; };
  box.each<AXES, F::SIDE>(load, [&](const int (&at)[3], const Vector<T, WIDTH>& pack) {
    const int tap = tap_between<AXES>(window, place.at, at);
    #pragma unroll
    for (int k = 0; k < WIDTH; ++k) {
      const W value = pack.at[k];
      if (!IS_MAX) results[k] += value;
      else if (!(value <= results[k]) && results[k] == results[k])
        results[k] = value, winners[k] = tap;
    }
  });
  Vector<T, WIDTH> result;
  Vector<unsigned char, WIDTH> recorded;
  const int count = divisor<KIND, AXES>(window, place.at);
  for (int k = 0; k < WIDTH; ++k) result.at[k] = T(results[k] / count), recorded.at[k] = winners[k];
  y[i] = result;
  if (KIND == RECORDED) taps[i] = recorded;
}

// A thread gathers one input's gradient from the places that cover it, so nothing is atomic.
template <class T, Kind KIND, int WIDTH, class F>
__global__ void pool_gradient(const Vector<T, WIDTH>* __restrict__ dy,
                              const Vector<unsigned char, WIDTH>* taps, Vector<T, WIDTH>* dx,
                              const Window window, unsigned total, unsigned inner) {
  using W = Wide<T>;
  constexpr int AXES = F::AXES;
  if (thread_index() >= total) return;
  const unsigned i = thread_index();
  const Position<AXES> own(i, inner, window.input);
  W sums[WIDTH] = {};
  struct Loaded { Vector<T, WIDTH> dy; Vector<unsigned char, WIDTH> taps; };
  const unsigned start = own.outer * window.outputs() * inner + own.inner;
  const auto load = [&](const int (&place)[3]) {
    const unsigned j = start + flat(place, window.output) * inner;
    return Loaded{dy[j], KIND == RECORDED ? taps[j] : Vector<unsigned char, WIDTH>{}};
  };
  const Box places = covering<F>(window, own.at);
  places.each<AXES, F::OVERLAP>(load, [&](const int (&place)[3], const Loaded& loaded) {
    const int tap = tap_between<AXES>(window, place, own.at);
    const int count = divisor<KIND, AXES>(window, place);
    #pragma unroll
    for (int k = 0; k < WIDTH; ++k)
      if (KIND != RECORDED || loaded.taps.at[k] == tap) sums[k] += W(loaded.dy.at[k]) / count;
  });
  Vector<T, WIDTH> result;
  for (int k = 0; k < WIDTH; ++k) result.at[k] = T(sums[k]);
  dx[i] = result;
}

// Without recorded taps, each window is searched again for its first maximum.
template <class T, Kind KIND, int WIDTH, class F>
__global__ void max_pool_gradient(const T* __restrict__ dy, const T* __restrict__ x,
                                  const T* __restrict__ y, T* __restrict__ dx, const Window window,
                                  unsigned total, unsigned inner) {
  using W = Wide<T>;
  constexpr int AXES = F::AXES;
  if (thread_index() >= total) return;
  const unsigned i = thread_index();
  const Position<AXES> own(i, inner, window.input);
  const unsigned position = flat(own.at, window.input);
  x += own.outer * window.inputs() * inner + own.inner;
  W sum = 0;
  const unsigned start = own.outer * window.outputs() * inner + own.inner;
  const auto index = [&](const int (&place)[3]) { return start + flat(place, window.output) * inner; };
  const auto input = [&](const int (&at)[3]) { return flat(at, window.input); };
  const Box places = covering<F>(window, own.at);
  places.each<AXES, 0>(index, [&](const int (&place)[3], unsigned j) {
    const W top = y[j];
    const auto is_top = [&](unsigned at) {
      const W value = x[at * inner];
      return value == top || value != value;
    };
    bool is_first = is_top(position);
    const Box box = covered<AXES>(window, place, false);
    if (is_first)
      box.each<AXES, 0>(input, [&](const int (&)[3], unsigned other) {
        is_first = is_first && !(other < position && is_top(other));
      });
    if (is_first) sum += W(dy[j]);
  });
  dx[i] = T(sum);
}
