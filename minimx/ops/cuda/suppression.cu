// Greedy suppression, a panel of boxes at a time, so that memory is linear in their number. The
// whole GPU finds what overlaps a panel's boxes, and then a block for each image decides on them.

constexpr int THREADS = 256, PANEL = 1024;  // as in suppression.py

// Never fused with a sum, so that a box's overlap with itself is exactly 1.
__device__ inline float product(float a, float b) { return __fmul_rn(a, b); }
__device__ inline double product(double a, double b) { return __dmul_rn(a, b); }

template <class T> struct Box {
  T left, top, right, bottom, area;  // a corner that is NaN makes the area so, and every overlap
  i64 group;

  __device__ static Box at(const T* boxes, const i64* classes, i64 i) {
    const Vector<T, 4> c = ((const Vector<T, 4>*)boxes)[i];
    const T area = product(larger(c[2] - c[0], T(0)), larger(c[3] - c[1], T(0)));
    return {c[0], c[1], c[2], c[3], area, classes[i]};
  }

  __device__ bool overlaps(const Box& b, T threshold, bool inclusive) const {
    const T width = fmin(right, b.right) - fmax(left, b.left);
    const T height = fmin(bottom, b.bottom) - fmax(top, b.top);
    const T shared = product(fmax(width, T(0)), fmax(height, T(0)));
    if (group != b.group || (shared == 0 && threshold > 0)) return false;
    const T ratio = shared / (area + b.area - shared);
    return inclusive ? ratio >= threshold : ratio > threshold;
  }
};

// Of an image's `count` boxes, the `size` from `start` on. At most `most` may survive.
struct Panel {
  int count, start, size, most;
};

// An image's workspace is these words, each list with a column for every box of a panel.
struct Notes {
  unsigned* words;
  int columns;

  __device__ Notes(unsigned* workspace, i64 image, Panel panel) {
    columns = (min(panel.count, PANEL) + 31) / 32 * 32;
    words = workspace + image * (1 + columns + columns / 32 * columns);
  }
  // How many of the earlier panels' boxes survive, and whether one of those overlaps a box.
  __device__ unsigned& survivors() const { return words[0]; }
  __device__ unsigned& is_removed(int box) const { return words[1 + box]; }
  // A bit for each of 32 boxes of the panel: whether it comes before this box and overlaps it.
  __device__ unsigned& rivals(int word, int box) const {
    return words[1 + (1 + word) * columns + box];
  }
};

// A block compares THREADS boxes of the panel with THREADS that are not after them.
template <class T>
__global__ void __launch_bounds__(THREADS)
    find_overlaps(const T* boxes, const i64* classes, const bool* eligible, const bool* alive,
                  unsigned* workspace, Panel panel, T threshold, int inclusive) {
  __shared__ Box<T> earlier[THREADS];
  __shared__ unsigned matters[THREADS / 32];
  const int end = panel.start + panel.size, tiles = (end + THREADS - 1) / THREADS;
  const int first = blockIdx.x % tiles * THREADS, box = blockIdx.y * THREADS + threadIdx.x;
  const i64 image = blockIdx.x / tiles, offset = image * panel.count;
  const Notes notes(workspace, image, panel);
  if (first > panel.start + int(blockIdx.y) * THREADS) return;
  if (panel.start && notes.survivors() == panel.most) return;
  const bool takes_part = box < panel.size && eligible[offset + panel.start + box];
  if (!__syncthreads_or(takes_part)) return;

  const bool is_decided = first < panel.start;
  const int other = first + threadIdx.x;
  const bool may_remove = other < end && (is_decided ? alive : eligible)[offset + other];
  if (may_remove) earlier[threadIdx.x] = Box<T>::at(boxes, classes, offset + other);
  const unsigned votes = __ballot_sync(~0u, may_remove);
  if (threadIdx.x % 32 == 0) matters[threadIdx.x / 32] = votes;
  __syncthreads();
  if (!takes_part) return;

  const Box<T> own = Box<T>::at(boxes, classes, offset + panel.start + box);
  for (int word = 0; word < THREADS / 32; ++word) {
    const int before = panel.start + box - (first + 32 * word);  // how many come before this box
    if (before < 0) break;
    unsigned found = 0;
    for (unsigned rest = matters[word]; rest; rest &= rest - 1) {
      const int bit = __ffs(rest) - 1;
      if (bit < before && own.overlaps(earlier[32 * word + bit], threshold, inclusive))
        found |= 1u << bit;
    }
    if (!is_decided)
      notes.rivals((first - panel.start) / 32 + word, box) = found;
    else if (found)
      notes.is_removed(box) = 1;
  }
}

// A thread has a box, and the warps take turns.
__global__ void __launch_bounds__(PANEL)
    keep_survivors(const bool* eligible, bool* alive, unsigned* workspace, Panel panel) {
  __shared__ unsigned kept[PANEL / 32];
  const int box = threadIdx.x, lane = box % 32, warp = box / 32;
  const i64 place = i64(blockIdx.x) * panel.count + panel.start + box;
  const Notes notes(workspace, blockIdx.x, panel);
  int survivors = panel.start ? notes.survivors() : 0;
  bool survives = box < panel.size && survivors < panel.most && eligible[place] &&
                  !(panel.start && notes.is_removed(box));
  unsigned rivals[PANEL / 32];
#pragma unroll
  for (int word = 0; word < PANEL / 32; ++word)
    rivals[word] = survives && word <= warp ? notes.rivals(word, box) : 0;

#pragma unroll
  for (int word = 0; word < PANEL / 32; ++word) {
    if (32 * word >= panel.size) break;
    if (word == warp) {
      // Each round settles at least one more lane, and few chains of overlapping boxes are long.
      unsigned guess, votes = __ballot_sync(~0u, survives);
      do {
        guess = votes;
        votes = __ballot_sync(~0u, survives && !(rivals[word] & guess));
      } while (votes != guess);
      survives = votes >> lane & 1 && survivors + __popc(votes & ((1u << lane) - 1)) < panel.most;
      if (lane == 0) kept[word] = votes;
    }
    __syncthreads();
    survives = survives && !(rivals[word] & kept[word]);
    survivors += __popc(kept[word]);
  }
  if (box < panel.size) alive[place] = survives;
  notes.is_removed(box) = 0;
  if (box == 0) notes.survivors() = min(survivors, panel.most);
}
