// Erase in one pass. A block takes a tile of the batch's bytes, whatever rows and samples they
// belong to, so its loads are 16 bytes wide at any shape. While they are in flight it marks the
// regions in a bitmap, a bit for each byte. Then it stores each pack, blended with the fill.

constexpr int THREADS = 256, WARPS = THREADS / 32, PACK = 16;

// Divides numbers below 2**31 in three instructions. True division takes some twenty, and would
// be half of this kernel's work.
struct Divisor { int value; unsigned multiplier, shift; };
__device__ int operator/(int n, Divisor d) { return (__umulhi(n, d.multiplier) + n) >> d.shift; }
__device__ int operator%(int n, Divisor d) { return n - n / d * d.value; }

// A sample has AXES axes, up to the last named one. A row is one run along that.
template <int AXES> struct Geometry {
  Divisor lengths[AXES], row_bytes, sample_bytes;
  Divisor regions;  // in a sample
  Divisor row_lanes;  // the threads that share a row while marking
  Divisor plane, period;  // the elements until the fill value changes, and until it repeats
  int columns[AXES];  // each axis's place among a region's `named` numbers; `named` if it has none
  int named, fills, step_bytes;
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
    const int length = g.lengths[axis].value, column = g.columns[axis];
    box.low[axis] = 0, box.high[axis] = length;
    if (column == g.named) continue;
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
  const int lane = threadIdx.x % 32, first_row = max(origin, 0) / g.row_bytes;
  const int last_row = (min(origin + bytes, g.sample_bytes.value) - 1) / g.row_bytes;
  for (int row = first_row + lane / g.row_lanes; row <= last_row; row += 32 / g.row_lanes) {
    bool inside = true;
    int rest = row;
    #pragma unroll
    for (int axis = AXES - 2; axis >= 0; --axis) {
      const int index = axis ? rest % g.lengths[axis] : rest;
      rest = rest / g.lengths[axis];
      inside &= box.low[axis] <= index && index < box.high[axis];
    }
    const int start = row * g.row_bytes.value - origin;
    const int from = max(start + box.low[AXES - 1] * g.step_bytes, 0);
    const int to = min(start + box.high[AXES - 1] * g.step_bytes, bytes);
    if (!inside || from >= to) continue;
    for (int bit = (from & ~31) + lane % g.row_lanes * 32; bit < to; bit += g.row_lanes.value * 32)
      atomicOr(&marks[bit / 32u], ~0u << max(from - bit, 0) & ~0u >> max(bit + 32 - to, 0));
  }
}

// The fill values of the pack that starts `phase` elements into their period.
template <class T, int AXES>
__device__ uint4 fill_pack(const T* fill, int phase, const Geometry<AXES>& g) {
  int channel = phase / g.plane, left = g.plane.value - phase % g.plane;
  u64 halves[2] = {};
  if (g.fills == 1 || left >= PACK / sizeof(T)) {
    halves[0] = halves[1] = fill[channel] * (~0ull / T(~0ull));  // repeated, as by 0x0101...
  } else {
    #pragma unroll
    for (u64& half : halves) {
      #pragma unroll 1  // unrolled, this rare path would take the registers of the whole kernel
      for (int bit = 0; bit < 64; bit += 8 * sizeof(T)) {
        half |= u64(fill[channel]) << bit;
        if (--left == 0) left = g.plane.value, channel = channel + 1 < g.fills ? channel + 1 : 0;
      }
    }
  }
  const auto [low, high] = halves;
  return {unsigned(low), unsigned(low >> 32), unsigned(high), unsigned(high >> 32)};
}

// The bytes of `marked` where the four lowest bits are set, and those of `word` elsewhere.
__device__ unsigned blend(unsigned word, unsigned marked, unsigned bits) {
  const unsigned mask = ((bits & 15) * 0x00204081 & 0x01010101) * 0xff;  // bit k to byte k
  return (word & ~mask) | (marked & mask);
}

// In place `data` is null, which keeps the promise of __restrict__: only the regions are written.
// Four blocks share a multiprocessor, so that some load while others mark. More would spill.
template <class T, class Anchor, class Size, int AXES, int PACKS>
__global__ void __launch_bounds__(THREADS, 4)
erase(const T* __restrict__ data, const Anchor* __restrict__ anchor, const Size* __restrict__ shape,
      const T* __restrict__ fill, T* __restrict__ out, i64 total_bytes, const Geometry<AXES> g) {
  constexpr int TILE = THREADS * PACKS * PACK, WIDTH = PACK / sizeof(T);
  __shared__ unsigned marks[TILE / 32];
  __shared__ uint4 patterns[THREADS];  // a short period's pack at each phase
  const unsigned t = threadIdx.x;
  const i64 begin = i64(blockIdx.x) * TILE, first_sample = begin / g.sample_bytes.value;
  const int bytes = min(total_bytes - begin, i64(TILE)), packs = bytes / PACK;
  const int origin = begin - first_sample * g.sample_bytes.value;
  const bool copies = data != nullptr, has_patterns = g.period.value <= THREADS;
  if (copies) data += begin / sizeof(T);
  out += begin / sizeof(T);

  uint4 held[PACKS] = {};
  #pragma unroll
  for (int k = 0; k < PACKS; ++k)
    if (copies && k * THREADS + t < packs) held[k] = ((const uint4*)data)[k * THREADS + t];
  for (int word = t; word < TILE / 32; word += THREADS) marks[word] = 0;
  __syncthreads();

  // The regions of the tile's samples are dealt to the warps in turn, one to a lane.
  const int count = ((origin + bytes - 1) / g.sample_bytes + 1) * g.regions.value;
  for (int dealt = t / 32; dealt < count; dealt += THREADS) {
    const int region = dealt + t % 32 * WARPS;
    const i64 at = (first_sample * g.regions.value + region) * g.named;
    const auto box = region < count ? bounds(anchor + at, shape + at, g) : Box<AXES>{};
    for (unsigned left = __ballot_sync(~0u, !box.is_empty()); left; left &= left - 1) {
      const int lane = __ffs(left) - 1, sample = (dealt + lane * WARPS) / g.regions;
      mark(marks, origin - sample * g.sample_bytes.value, bytes, box.of_lane(lane), g);
    }
  }
  const int mine = THREADS - 1 - t;  // the last warp was dealt the fewest regions
  if (has_patterns && mine < g.period.value) patterns[mine] = fill_pack(fill, mine, g);
  __syncthreads();

  const unsigned skipped = origin / sizeof(T);  // the first sample's elements before the tile
  #pragma unroll
  for (int k = 0; k < PACKS; ++k) {
    const unsigned pack = k * THREADS + t, bits = marks[pack / 2] >> pack % 2 * PACK & 0xffff;
    if (pack >= packs) break;
    uint4 x = held[k];
    if (bits) {
      const int phase = (skipped + pack * WIDTH) % g.period;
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
  const bool is_marked = marks[bit / 32] >> bit % 32 & 1;
  if (is_marked) out[element] = fill[(skipped + element) % g.period / g.plane];
  else if (copies) out[element] = data[element];
}
