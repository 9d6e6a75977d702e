// Greedy matching. The rows or the columns, whichever are fewer, are the "lines". Each remembers
// its best pair, and looks for another only when that pair's partner has been taken.

template <class T> struct alignas(16) Pair {
  T score;
  int line, partner;  // -1 for no pair, whose score is the threshold
};

struct Sizes {
  int lines, partners, line_step, partner_step;
};

// One image's scores.
template <class T> struct Table : Sizes {
  const T* scores;
  T threshold;

  __device__ Table(const T* all, i64 image, Sizes sizes, T threshold)
      : Sizes(sizes), scores(all + image * lines * partners), threshold(threshold) {}
  __device__ Pair<T> none() const { return {threshold, -1, -1}; }
  __device__ int place(int line, int partner) const {
    return line * line_step + partner * partner_step;
  }
  __device__ Pair<T> better(Pair<T> a, Pair<T> b) const {
    const bool is_earlier = place(b.line, b.partner) < place(a.line, a.partner);
    return b.score > a.score || (b.score == a.score && is_earlier) ? b : a;
  }

  __device__ Pair<T> best_of_warp(Pair<T> own) const {
    for (int distance = 16; distance; distance /= 2)
      own = better(own, {__shfl_xor_sync(~0u, own.score, distance),
                         __shfl_xor_sync(~0u, own.line, distance),
                         __shfl_xor_sync(~0u, own.partner, distance)});
    return own;
  }
  __device__ Pair<T> best_of_block(Pair<T> own) const {
    __shared__ Pair<T> of_warps[32];
    const int lane = threadIdx.x % 32;
    own = best_of_warp(own);
    if (lane == 0) of_warps[threadIdx.x / 32] = own;
    __syncthreads();
    own = lane < blockDim.x / 32 ? of_warps[lane] : none();
    __syncthreads();
    return best_of_warp(own);
  }

  // A line's best pair with every `step`th partner that is free.
  template <class IsFree>
  __device__ Pair<T> search(int line, unsigned first, unsigned step, IsFree is_free) const {
    Pair<T> best = none();
#pragma unroll 8
    for (unsigned partner = first; partner < partners; partner += step) {
      const T score = scores[place(line, partner)];
      if (is_free(partner) & (score > best.score)) best = {score, line, int(partner)};
    }
    return best;
  }
};

// A block has a line.
template <class T>
__global__ void find_best_pairs(const T* scores, Pair<T>* pairs, Sizes sizes, T threshold) {
  const Table<T> table(scores, blockIdx.x / sizes.lines, sizes, threshold);
  const auto any = [](unsigned) { return true; };
  const Pair<T> own = table.search(blockIdx.x % sizes.lines, threadIdx.x, blockDim.x, any);
  const Pair<T> best = table.best_of_block(own);
  if (threadIdx.x == 0) pairs[blockIdx.x] = best;
}

// A block has an image.
template <class T>
__global__ void __launch_bounds__(1024)
    take_best_pairs(const T* scores, Pair<T>* pairs, i64* of_lines, i64* of_partners, Sizes sizes,
                    T threshold, int most) {
  const i64 image = blockIdx.x;
  const Table<T> table(scores, image, sizes, threshold);
  const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  pairs += image * sizes.lines;
  of_lines += image * sizes.lines;
  of_partners += image * sizes.partners;
  for (unsigned i = threadIdx.x; i < sizes.lines; i += blockDim.x) of_lines[i] = -1;
  for (unsigned i = threadIdx.x; i < sizes.partners; i += blockDim.x) of_partners[i] = -1;

  for (int taken = 0; taken < most; ++taken) {
    Pair<T> best = table.none();
    for (unsigned i = threadIdx.x; i < sizes.lines; i += blockDim.x)
      best = table.better(best, pairs[i]);
    best = table.best_of_block(best);
    if (best.line < 0) return;
    if (threadIdx.x == 0) {
      of_lines[best.line] = best.partner, of_partners[best.partner] = best.line;
      pairs[best.line] = table.none();
    }
    __syncthreads();
    const auto is_free = [&](unsigned partner) { return of_partners[partner] < 0; };
    for (unsigned line = warp; line < sizes.lines; line += blockDim.x / 32) {
      if (pairs[line].partner != best.partner) continue;
      const Pair<T> next = table.best_of_warp(table.search(line, lane, 32, is_free));
      if (lane == 0) pairs[line] = next;
    }
    __syncthreads();
  }
}
