// Sums and maxima over regions: see primitives/regions.py. Nothing here is atomic.

constexpr int WARP = 32;
constexpr int PACKS = 2;  // of channels, for each lane

// Each pair is along y and x. `channels` counts packs in the sums, whose warps take `parts` of them.
struct Sizes { int batch, regions, channels, parts, pixels[2], bins[2]; };

// Calls `use(position, weight)` for each that is not zero. A whole warp searches together.
template <class T, class Use>
__device__ void each_weight(const T* __restrict__ weights, int count, int stride, Use use) {
  for (int first = 0; first < count; first += WARP) {
    const int own = first + threadIdx.x % WARP;
    const T weight = own < count ? weights[own * stride] : 0;
    for (unsigned left = __ballot_sync(~0u, weight != 0); left; left &= left - 1) {
      const int lane = __ffs(left) - 1;
      use(first + lane, __shfl_sync(~0u, weight, lane));
    }
  }
}

// A warp's part of the channels at one place of an array of shape (outer, sides, channels).
template <class T, int WIDTH> struct Sums {
  using Pack = Vector<T, WIDTH>;
  Pack totals[PACKS] = {};
  int channels, first, outer, y, x;
  unsigned place;

  __device__ Sums(const Sizes& sizes, const int (&sides)[2]) : channels(sizes.channels) {
    const unsigned warp = thread_index() / WARP;
    place = warp / sizes.parts;
    first = warp % sizes.parts * PACKS * WARP + threadIdx.x % WARP;
    x = place % sides[1], y = place / sides[1] % sides[0], outer = place / sides[1] / sides[0];
  }

  __device__ void add(const Pack* __restrict__ array, int from, T weight) {
    Pack found[PACKS] = {};
    #pragma unroll
    for (int n = 0; n < PACKS; ++n)
      if (first + n * WARP < channels) found[n] = array[from * channels + first + n * WARP];
    #pragma unroll
    for (int n = 0; n < PACKS; ++n)
      for (int k = 0; k < WIDTH; ++k) totals[n].at[k] += weight * found[n].at[k];
  }

  __device__ void store(Pack* array) const {
    #pragma unroll
    for (int n = 0; n < PACKS; ++n)
      if (first + n * WARP < channels) array[place * channels + first + n * WARP] = totals[n];
  }
};

// A warp takes a bin.
template <class T, int WIDTH>
__global__ void region_sum(const Vector<T, WIDTH>* maps, const i64* samples, const T* rows,
                           const T* columns, Vector<T, WIDTH>* out, const Sizes sizes) {
  Sums<T, WIDTH> bin(sizes, sizes.bins);
  if (bin.outer >= sizes.regions) return;
  const int height = sizes.pixels[0], width = sizes.pixels[1];
  const i64 sample = samples[bin.outer];
  rows += (bin.outer * sizes.bins[0] + bin.y) * height;
  columns += (bin.outer * sizes.bins[1] + bin.x) * width;
  if (u64(sample) < sizes.batch)
    each_weight(columns, width, 1, [&](int x, T across) {
      each_weight(rows, height, 1, [&](int y, T down) {
        bin.add(maps, (int(sample) * height + y) * width + x, down * across);
      });
    });
  bin.store(out);
}

// For each sample, a set of regions for each row of pixels and then for each column: those that
// have a weight there. A set has a bit for each region, and a warp makes one word of it.
template <class T>
__global__ void mark_regions(const i64* samples, const T* __restrict__ rows,
                             const T* __restrict__ columns, unsigned* sets, const Sizes sizes) {
  const int lines = sizes.pixels[0] + sizes.pixels[1], words = (sizes.regions + WARP - 1) / WARP;
  const unsigned warp = thread_index() / WARP;
  const int line = warp % lines, word = warp / lines % words, sample = warp / lines / words;
  if (sample >= sizes.batch) return;
  const int region = word * WARP + threadIdx.x % WARP;
  const bool is_row = line < sizes.pixels[0];
  const int bins = is_row ? sizes.bins[0] : sizes.bins[1];
  const int pixels = is_row ? sizes.pixels[0] : sizes.pixels[1];
  const T* weights = is_row ? rows + line : columns + (line - sizes.pixels[0]);
  bool is_marked = false;
  if (region < sizes.regions && samples[region] == sample)
    for (int bin = 0; bin < bins; ++bin) is_marked |= weights[(region * bins + bin) * pixels] != 0;
  const unsigned marks = __ballot_sync(~0u, is_marked);
  if (threadIdx.x % WARP == 0) sets[(sample * lines + line) * words + word] = marks;
}

// A warp takes a pixel, and gathers from the regions that are in the sets of its row and its column.
template <class T, int WIDTH>
__global__ void region_sum_gradient(const Vector<T, WIDTH>* dy, const T* rows, const T* columns,
                                    const unsigned* __restrict__ sets, Vector<T, WIDTH>* out,
                                    const Sizes sizes) {
  Sums<T, WIDTH> pixel(sizes, sizes.pixels);
  if (pixel.outer >= sizes.batch) return;
  const int height = sizes.pixels[0], width = sizes.pixels[1];
  const int words = (sizes.regions + WARP - 1) / WARP;
  const auto add_region = [&](int region) {
    const int top = region * sizes.bins[0], left = region * sizes.bins[1];
    each_weight(rows + top * height + pixel.y, sizes.bins[0], height, [&](int i, T down) {
      each_weight(columns + left * width + pixel.x, sizes.bins[1], width, [&](int j, T across) {
        pixel.add(dy, (top + i) * sizes.bins[1] + j, down * across);
      });
    });
  };
  sets += pixel.outer * (height + width) * words;
  for (int first = 0; first < words; first += WARP) {
    const int word = first + threadIdx.x % WARP;
    const unsigned own =
        word < words ? sets[pixel.y * words + word] & sets[(height + pixel.x) * words + word] : 0;
    for (unsigned lanes = __ballot_sync(~0u, own != 0); lanes; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      for (unsigned marks = __shfl_sync(~0u, own, lane); marks; marks &= marks - 1)
        add_region((first + lane) * WARP + __ffs(marks) - 1);
    }
  }
  pixel.store(out);
}

// The pixels of a bin along one axis. Edges that overflow give NaN, and so an empty span.
struct Span {
  int first = 0, stop = 0;

  template <class W> __device__ Span(W start, W end, int bin, int bins, int size) {
    start = round(start), end = round(end);
    const W step = larger(end - start + 1, W(1)) / bins;
    const W low = start + floor(bin * step), high = start + ceil((bin + 1) * step);
    if (low < high && low < size && high > 0) first = larger(low, W(0)), stop = smaller(high, W(size));
    stop = min(stop, size);
  }
};

// The maps are channel-first. A thread takes a bin of RUN channels, which share its arithmetic.
template <class T, class W, int RUN>
__global__ void region_max(const T* __restrict__ maps, const W* __restrict__ rois,
                           T* __restrict__ maxima, int* __restrict__ winners, const Sizes sizes,
                           W scale) {
  const unsigned bins = sizes.bins[0] * sizes.bins[1], runs = sizes.channels / RUN;
  if (thread_index() >= sizes.regions * runs * bins) return;
  const unsigned i = thread_index(), bin = i % bins, run = i / bins;
  const int height = sizes.pixels[0], width = sizes.pixels[1];
  const W* roi = rois + run / runs * 5;
  const bool is_absent = roi[0] <= -1 || roi[0] >= sizes.batch;
  bool is_finite = true;
  for (int k = 0; k < 5; ++k) is_finite &= isfinite(roi[k]);
  Wide<T> best[RUN];
  int winner[RUN];
  for (int n = 0; n < RUN; ++n)
    best[n] = is_finite || is_absent ? 0 : __int_as_float(0x7fffffff), winner[n] = -1;
  if (is_finite && !is_absent) {
    const Span down(roi[2] * scale, roi[4] * scale, bin / sizes.bins[1], sizes.bins[0], height);
    const Span across(roi[1] * scale, roi[3] * scale, bin % sizes.bins[1], sizes.bins[1], width);
    const int plane = int(roi[0]) * sizes.channels + run % runs * RUN;
    for (int y = down.first; y < down.stop; ++y)
      for (int x = across.first; x < across.stop; ++x) {
        #pragma unroll
        for (int n = 0; n < RUN; ++n) {
          const int at = ((plane + n) * height + y) * width + x;
          const Wide<T> value = maps[at];
          if (winner[n] < 0 || (!(value <= best[n]) && best[n] == best[n]))
            best[n] = value, winner[n] = at;
        }
      }
  }
  #pragma unroll
  for (int n = 0; n < RUN; ++n) {
    const unsigned at = (run * RUN + n) * bins + bin;
    maxima[at] = T(best[n]), winners[at] = winner[n];
  }
}
