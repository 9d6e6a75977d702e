// Erase in one pass. A block takes a tile of the batch's bytes, whatever rows and samples they
// belong to, so its loads are 16 bytes wide at any shape. While they are in flight it marks the
// regions in a bitmap, a bit for each byte. Then it stores each pack, blended with the fill.

constexpr int THREADS = 256, WARPS = THREADS / 32, PACK = 16;

// A sample has AXES axes, up to the last named one. A row is one run along that.
template <int AXES> struct Geometry {
  int lengths[AXES];
  int columns[AXES];  // each axis's place among a region's numbers, or -1
  int regions, named;  // in a sample, and the numbers in each
  int step_bytes, row_bytes, sample_bytes;
  int row_lanes;  // the threads that share a row while marking
  unsigned fills, plane, period;  // each fill value lasts `plane` elements, and all `period`
  int normalized_anchor, normalized_shape, centered_anchor;
};

template <int AXES> struct Box {
  int low[AXES], high[AXES];

  __device__ bool is_empty() const {
    bool empty = false;
    for (int axis = 0; axis < AXES; ++axis) empty |= low[axis] >= high[axis];
    return empty;
  }

  __device__ Box of_lane(int lane) const {
    Box box;
    for (int axis = 0; axis < AXES; ++axis) {
      box.low[axis] = __shfl_sync(~0u, low[axis], lane);
      box.high[axis] = __shfl_sync(~0u, high[axis], lane);
    }
    return box;
  }
};

// `Erase.bounds`. The intrinsics are never fused into a multiply-add, which would round less.
template <class Anchor, class Size, int AXES>
__device__ Box<AXES> bounds(const Anchor* anchor, const Size* shape, const Geometry<AXES>& g) {
  Box<AXES> box;
  #pragma unroll
  for (int axis = 0; axis < AXES; ++axis) {
    const int length = g.lengths[axis], column = g.columns[axis];
    box.low[axis] = 0, box.high[axis] = length;
    if (column < 0) continue;
    float start = convert<float>(anchor[column]), size = convert<float>(shape[column]);
    if (g.normalized_anchor) start = __fmul_rn(start, length);
    if (g.normalized_shape) size = __fmul_rn(size, length);
    if (g.centered_anchor) start = __fsub_rn(start, __fmul_rn(size, 0.5f));
    const float end = __fadd_rn(start, size);
    // The conversions saturate, and NaN fails the comparison.
    box.low[axis] = max(__float2int_rz(start), 0);
    box.high[axis] = start < end ? min(__float2int_rz(end), length) : 0;
  }
  return box;
}

// A warp marks a box in a tile of `bytes`, which starts `origin` bytes into the box's sample.
template <int AXES>
__device__ void mark(unsigned* marks, int origin, int bytes, const Box<AXES>& box,
                     const Geometry<AXES>& g) {
  const unsigned lane = threadIdx.x % 32;
  const unsigned last_row = unsigned(min(origin + bytes, g.sample_bytes) - 1) / g.row_bytes;
  unsigned row = unsigned(max(origin, 0)) / g.row_bytes + lane / g.row_lanes;
  for (; row <= last_row; row += 32u / g.row_lanes) {
    bool inside = true;
    unsigned rest = row;
    #pragma unroll
    for (int axis = AXES - 2; axis >= 0; --axis) {
      const int index = axis ? rest % g.lengths[axis] : rest;
      rest /= g.lengths[axis];
      inside &= box.low[axis] <= index && index < box.high[axis];
    }
    const int start = int(row) * g.row_bytes - origin;
    const int from = max(start + box.low[AXES - 1] * g.step_bytes, 0);
    const int to = min(start + box.high[AXES - 1] * g.step_bytes, bytes);
    if (!inside || from >= to) continue;
    for (int bit = (from & ~31) + lane % g.row_lanes * 32; bit < to; bit += g.row_lanes * 32)
      atomicOr(&marks[bit / 32u], ~0u << max(from - bit, 0) & ~0u >> max(bit + 32 - to, 0));
  }
}

// The fill values of the pack that starts `phase` elements into their period.
template <class T, int AXES>
__device__ uint4 fill_pack(const T* fill, unsigned phase, const Geometry<AXES>& g) {
  constexpr int WIDTH = PACK / sizeof(T);
  union { T at[WIDTH]; uint4 words; } pack;
  unsigned channel = phase / g.plane, left = g.plane - phase % g.plane;
  if (left >= WIDTH) {
    const T value = fill[channel];
    for (int k = 0; k < WIDTH; ++k) pack.at[k] = value;
    return pack.words;
  }
  #pragma unroll
  for (int k = 0; k < WIDTH; ++k) {
    pack.at[k] = fill[channel];
    if (--left == 0) left = g.plane, channel = channel + 1 < g.fills ? channel + 1 : 0;
  }
  return pack.words;
}

// The bytes of `marked` where the four lowest bits are set, and those of `word` elsewhere.
__device__ unsigned blend(unsigned word, unsigned marked, unsigned bits) {
  const unsigned mask = ((bits & 15) * 0x00204081 & 0x01010101) * 0xff;  // bit k to byte k
  return (word & ~mask) | (marked & mask);
}

// In place `data` is null, which keeps the promise of __restrict__: only the regions are written.
template <class T, class Anchor, class Size, int AXES, int PACKS>
__global__ void __launch_bounds__(THREADS)
erase(const T* __restrict__ data, const Anchor* __restrict__ anchor, const Size* __restrict__ shape,
      const T* __restrict__ fill, T* __restrict__ out, i64 total_bytes, const Geometry<AXES> g) {
  constexpr int TILE = THREADS * PACKS * PACK, WIDTH = PACK / sizeof(T);
  __shared__ unsigned marks[TILE / 32];
  __shared__ uint4 patterns[THREADS];  // a short period's pack at each phase
  const unsigned t = threadIdx.x;
  const i64 begin = i64(blockIdx.x) * TILE, first_sample = begin / g.sample_bytes;
  const int bytes = min(total_bytes - begin, i64(TILE)), packs = bytes / PACK;
  const int origin = begin - first_sample * g.sample_bytes;
  const bool copies = data != nullptr, has_patterns = g.period <= THREADS;
  if (copies) data += begin / sizeof(T);
  out += begin / sizeof(T);

  uint4 held[PACKS] = {};
  #pragma unroll
  for (int k = 0; k < PACKS; ++k)
    if (copies && k * THREADS + t < packs) held[k] = ((const uint4*)data)[k * THREADS + t];
  for (int word = t; word < TILE / 32; word += THREADS) marks[word] = 0;
  __syncthreads();

  // The regions of the tile's samples are dealt to the warps in turn, one to a lane.
  const int count = (unsigned(origin + bytes - 1) / g.sample_bytes + 1) * g.regions;
  for (int dealt = t / 32; dealt < count; dealt += THREADS) {
    const int region = dealt + t % 32 * WARPS;
    const i64 at = (first_sample * g.regions + region) * g.named;
    const auto box = region < count ? bounds(anchor + at, shape + at, g) : Box<AXES>{};
    for (unsigned left = __ballot_sync(~0u, !box.is_empty()); left; left &= left - 1) {
      const int lane = __ffs(left) - 1, sample = unsigned(dealt + lane * WARPS) / g.regions;
      mark(marks, origin - sample * g.sample_bytes, bytes, box.of_lane(lane), g);
    }
  }
  if (has_patterns && t < g.period) patterns[t] = fill_pack(fill, t, g);
  __syncthreads();

  const unsigned skipped = origin / sizeof(T);  // the first sample's elements before the tile
  #pragma unroll
  for (int k = 0; k < PACKS; ++k) {
    const unsigned pack = k * THREADS + t, bits = marks[pack / 2] >> pack % 2 * PACK & 0xffff;
    if (pack >= packs) break;
    uint4 x = held[k];
    if (bits) {
      const unsigned phase = (skipped + pack * WIDTH) % g.period;
      const uint4 f = has_patterns ? patterns[phase] : fill_pack(fill, phase, g);
      x = {blend(x.x, f.x, bits), blend(x.y, f.y, bits >> 4), blend(x.z, f.z, bits >> 8),
           blend(x.w, f.w, bits >> 12)};
    }
    if (copies || bits == 0xffff) {
      ((uint4*)out)[pack] = x;
    } else if (bits) {  // a region's edge, in place
      const union { uint4 words; T at[WIDTH]; } edge = {x};
      #pragma unroll
      for (int e = 0; e < WIDTH; ++e)
        if (bits >> e * sizeof(T) & 1) out[pack * WIDTH + e] = edge.at[e];
    }
  }

  // The batch may end in less than a pack.
  const unsigned element = packs * WIDTH + t, bit = element * sizeof(T);
  if (bit >= bytes) return;
  if (marks[bit / 32] >> bit % 32 & 1) out[element] = fill[(skipped + element) % g.period / g.plane];
  else if (copies) out[element] = data[element];
}
