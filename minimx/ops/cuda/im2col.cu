// The copies around the matrix products of the generic convolution.
//
// A chunk is `count` consecutive places of the output, counted through the whole batch. Its
// patches are (groups, count, patch), with a patch in the order of a filter's weights. Its rows
// of the output are (count, filters).
#include "window.cuh"

struct Geometry {
  Window window;
  int channels, filters, groups, channel_last;

  __device__ int group_channels() const { return channels / groups; }

  __device__ i64 offset(i64 sample, int channel, int at, int all_channels, int area) const {
    return channel_last ? (sample * area + at) * all_channels + channel
                        : (sample * all_channels + channel) * area + at;
  }
};

template <class T>
__global__ void gather_patches(const T* __restrict__ x, T* __restrict__ patches, const Geometry g,
                               i64 first, i64 count) {
  const int taps = g.window.taps(), fan_in = g.group_channels(), patch = fan_in * taps;
  const i64 i = thread_index(), row = i / patch;
  if (row >= g.groups * count) return;
  const int k = i % patch, tap = g.channel_last ? k / fan_in : k % taps;
  const int channel = row / count * fan_in + (g.channel_last ? k % fan_in : k / taps);
  const i64 place = first + row % count, sample = place / g.window.outputs();
  const int at = input_of(g.window, Point(place % g.window.outputs(), g.window.output),
                          Point(tap, g.window.kernel));
  patches[i] = at < 0 ? T(0.0f) : x[g.offset(sample, channel, at, g.channels, g.window.inputs())];
}

// A thread sums what a chunk's patches hold for one element of the samples that it touches.
// A chunk is whole samples or a part of one; a later part adds to what the earlier ones left.
template <class T>
__global__ void scatter_patches(const Wide<T>* __restrict__ patches, T* __restrict__ x,
                                const Geometry g, i64 first, i64 count) {
  const int taps = g.window.taps(), fan_in = g.group_channels();
  const int area = g.window.inputs(), places = g.window.outputs();
  const i64 i = thread_index(), sample = first / places + i / area / g.channels;
  if (sample * places >= first + count) return;
  const int channel = g.channel_last ? i % g.channels : i / area % g.channels;
  const int at = g.channel_last ? i / g.channels % area : i % area;
  T& target = x[g.offset(sample, channel, at, g.channels, area)];
  Wide<T> sum = first % places ? Wide<T>(target) : 0;
  for (int tap = 0; tap < taps; ++tap) {
    const int place = place_of(g.window, Point(at, g.window.input), Point(tap, g.window.kernel));
    const i64 row = sample * places + place - first;
    const int k = g.channel_last ? tap * fan_in + channel % fan_in : channel % fan_in * taps + tap;
    if (place >= 0 && row >= 0 && row < count)
      sum += patches[(channel / fan_in * count + row) * fan_in * taps + k];
  }
  target = T(sum);
}

template <class T, bool TO_ROWS>
__global__ void move_rows(T* __restrict__ y, T* __restrict__ rows, const Geometry g, i64 first,
                          i64 count) {
  const i64 i = thread_index(), place = first + i / g.filters;
  if (i >= count * g.filters) return;
  const int places = g.window.outputs();
  T& element = y[g.offset(place / places, i % g.filters, place % places, g.filters, places)];
  if (TO_ROWS) rows[i] = element;
  else element = rows[i];
}
