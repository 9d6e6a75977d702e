// Depthwise convolution with any window, an element at a time.

#include "window.cuh"
#include "depthwise.cuh"

// An array of (samples, channels, area), or with the channels last.
struct Layout {
  int channels, area, channel_last;

  __device__ int index(int sample, int channel, int position) const {
    return channel_last ? (sample * area + position) * channels + channel
                        : (sample * channels + channel) * area + position;
  }
};

// y from x, or with TRANSPOSED dx from dy. A thread computes one element.
template <class T, bool TRANSPOSED>
__global__ void filter_elements(const T* __restrict__ source, const T* __restrict__ w,
                                T* __restrict__ target, Window window, Layout from, Layout to,
                                int size) {
  using W = Wide<T>;
  if (thread_index() >= size) return;
  const int index = thread_index(), sample = index / to.area / to.channels;
  const int channel = (to.channel_last ? index : index / to.area) % to.channels;
  const int position = (to.channel_last ? index / to.channels : index) % to.area;
  const Point here(position, TRANSPOSED ? window.input : window.output);
  w += channel * window.taps();
  W total = 0;
  Point tap(0, window.kernel);
  for (tap.at[0] = 0; tap.at[0] < window.kernel[0]; ++tap.at[0])
    for (tap.at[1] = 0; tap.at[1] < window.kernel[1]; ++tap.at[1])
      for (tap.at[2] = 0; tap.at[2] < window.kernel[2]; ++tap.at[2], ++w) {
        const int there = TRANSPOSED ? place_of(window, here, tap) : input_of(window, here, tap);
        if (there >= 0) total += W(*w) * W(source[from.index(sample, channel, there)]);
        else if (!TRANSPOSED) total += W(*w) * W(0);  // padding does not hide a NaN
      }
  target[index] = T(total);
}

// An item is an element of dy, and each layer of the grid takes one tap.
template <class T>
__global__ void correlate_elements(const T* __restrict__ x, const T* __restrict__ dy,
                                   Wide<T>* __restrict__ partials, Split split, Window window,
                                   Layout of_x, Layout of_y) {
  using W = Wide<T>;
  const Share share(split, of_x.channel_last);
  const Point tap(blockIdx.z, window.kernel);
  W total[1] = {};
  for (unsigned item = share.first; item < share.stop; item += share.lanes) {
    const int sample = item / of_y.area, place = item % of_y.area;
    const int input = input_of(window, Point(place, window.output), tap);
    const W met = input < 0 ? W(0) : W(x[of_x.index(sample, share.channel, input)]);
    total[0] += met * W(dy[of_y.index(sample, share.channel, place)]);
  }
  sum_lanes(total, share, split, partials + blockIdx.z, window.taps());
}
