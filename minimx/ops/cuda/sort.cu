// A merge sort of each row, which keeps only the `count` least items of every run that it makes.
// An item is a key with its position, so no two are equal, and any way of sorting them is stable.

constexpr int THREADS = 256, TILE = 8 * THREADS;  // as in sort.py

template <class Key> struct alignas(2 * sizeof(Key)) Item {
  unsigned position;
  Key key;

  __device__ static Item last() { return {~0u, ~Key(0)}; }
  __device__ Item masked(Item mask) const { return {position & mask.position, key & mask.key}; }
  __device__ bool operator==(Item b) const { return key == b.key && position == b.position; }
  __device__ bool operator<(Item b) const {
    if constexpr (sizeof(Key) == 4)
      return (u64(key) << 32 | position) < (u64(b.key) << 32 | b.position);
    else
      return key < b.key || (key == b.key && position < b.position);
  }
};

// An unsigned number that is ordered as x is. NaN is the largest, and the two zeros are equal.
template <class Key, class T> __device__ Key key_of(T x) {
  constexpr Key SIGN = Key(1) << (8 * sizeof(Key) - 1);
  if constexpr (is_integer<T>) {
    return T(-1) < T(0) ? Key(x) ^ SIGN : Key(x);
  } else {
    Key bits;
    memcpy(&bits, &x, sizeof bits);
    return x != x ? ~Key(0) : x < 0 ? ~bits : bits | SIGN;
  }
}

// The input is (rows / inner, size, inner), and the result (rows / inner, count, inner).
struct Rows {
  unsigned rows, size, inner, count, descending;

  __device__ unsigned start(unsigned row, unsigned length) const {
    return row / inner * length * inner + row % inner;
  }
  template <class Key, class T> __device__ Item<Key> item(T x, unsigned position) const {
    const Key key = key_of<Key>(+Wide<T>(x));  // the plus makes a bool an int
    return {position, descending ? ~key : key};
  }
};

// A row's `total` items, in sorted runs of `length`. The last run may be shorter.
struct Runs {
  unsigned total, length, number;

  // A single run is the result, of which only the positions are stored.
  template <class Key>
  __device__ void put(void* out, Rows rows, unsigned row, unsigned run, unsigned rank,
                      Item<Key> item) const {
    if (rank >= length || run * length + rank >= total) return;
    if (number == 1)
      ((i64*)out)[rows.start(row, rows.count) + rank * rows.inner] = item.position;
    else
      ((Item<Key>*)out)[row * total + run * length + rank] = item;
  }
};

// Items in shared memory, padded against bank conflicts.
template <class Key> struct Tile {
  Item<Key> items[TILE + TILE / 16];

  __device__ Item<Key>& operator[](unsigned i) { return items[i + i / 16]; }

  // A bitonic sort of each 2**levels of the first `used` items, which are at least 8. A thread
  // takes the 8 items whose places differ in three bits, and so makes three steps in registers.
  __device__ void sort(int levels, unsigned used) {
    for (int level = 1; level <= levels; ++level) {
      const unsigned falling = level < levels ? 1u << level : 0;
      for (int top = level; top > 0; top -= 3) {
        __syncthreads();
        if (threadIdx.x * 8 >= used) continue;
        const int low = max(top - 3, 0);
        const unsigned first = threadIdx.x >> low << (low + 3) | threadIdx.x & ((1u << low) - 1);
        Item<Key> own[8];
#pragma unroll
        for (int k = 0; k < 8; ++k) own[k] = (*this)[first | k << low];
#pragma unroll
        for (int bit = 2; bit >= 0; --bit) {
          if (low + bit >= top) continue;
#pragma unroll
          for (int k = 0; k < 8; ++k) {
            if (k >> bit & 1) continue;
            const Item<Key> a = own[k], b = own[k | 1 << bit];
            const bool swaps = (b < a) != bool((first | k << low) & falling);
            own[k] = swaps ? b : a;
            own[k | 1 << bit] = swaps ? a : b;
          }
        }
#pragma unroll
        for (int k = 0; k < 8; ++k) (*this)[first | k << low] = own[k];
      }
    }
    __syncthreads();
  }
};

// Makes a run of each 2**levels elements of a row. Short rows share a block.
template <class T, class Key>
__global__ void __launch_bounds__(THREADS)
    sort_tiles(const T* x, void* out, Rows rows, Runs runs, int levels) {
  __shared__ Tile<Key> tile;
  const auto for_each_place = [&](auto visit) {
#pragma unroll
    for (unsigned k = 0; k < TILE / THREADS; ++k) {
      const unsigned i = k * THREADS + threadIdx.x;
      const unsigned piece = blockIdx.x * (TILE >> levels) + (i >> levels);
      visit(tile[i], piece / runs.number, piece % runs.number, i & ((1u << levels) - 1));
    }
  };
  for_each_place([&](Item<Key>& item, unsigned row, unsigned run, unsigned rank) {
    const unsigned at = (run << levels) + rank;
    const bool exists = row < rows.rows && at < rows.size;
    item = exists ? rows.item<Key>(x[rows.start(row, rows.size) + at * rows.inner], at)
                  : Item<Key>::last();
  });
  tile.sort(levels, TILE);
  for_each_place([&](Item<Key>& item, unsigned row, unsigned run, unsigned rank) {
    if (row < rows.rows) runs.put(out, rows, row, run, rank, item);
  });
}

// The sum of `own` over the block's threads before this one.
__device__ unsigned sum_before(unsigned own) {
  __shared__ unsigned of_warps[THREADS / 32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  unsigned sum = own;
  for (int distance = 1; distance < 32; distance *= 2) {
    const unsigned other = __shfl_up_sync(~0u, sum, distance);
    if (lane >= distance) sum += other;
  }
  if (lane == 31) of_warps[warp] = sum;
  __syncthreads();
  for (int earlier = 0; earlier < warp; ++earlier) sum += of_warps[earlier];
  return sum - own;
}

// Makes a run of the least of each `span` elements of a row, by radix selection: it fixes digit
// after digit of the last item that is wanted, until at most `room` are left to sort.
template <class T, class Key>
__global__ void __launch_bounds__(THREADS)
    select_least(const T* x, void* out, Rows rows, Runs runs, unsigned span, unsigned room) {
  constexpr int DIGIT_BITS = 11, BINS = 1 << DIGIT_BITS, OWN_BINS = BINS / THREADS, AHEAD = 8;
  __shared__ Tile<Key> tile;
  __shared__ unsigned histogram[BINS], found_digit, found_below, filled;
  const unsigned row = blockIdx.x / runs.number, run = blockIdx.x % runs.number;
  const unsigned begin = run * span, end = min(begin + span, rows.size);
  x += rows.start(row, rows.size);
  const auto for_each_item = [&](auto visit) {
    for (unsigned at = begin + threadIdx.x; at < end; at += AHEAD * THREADS) {
      T loaded[AHEAD];
#pragma unroll
      for (int k = 0; k < AHEAD; ++k) loaded[k] = x[min(at + k * THREADS, end - 1) * rows.inner];
#pragma unroll
      for (int k = 0; k < AHEAD; ++k)
        if (at + k * THREADS < end) visit(rows.item<Key>(loaded[k], at + k * THREADS));
    }
  };

  Item<Key> prefix = {0, 0}, mask = {0, 0};  // the digits so far, and where they are
  unsigned below = 0, left = end - begin;    // how many items are below them, and not above them
  for (int low = 8 * sizeof(Key) + 32; left > room;) {
    low = max(low - DIGIT_BITS, low > 32 ? 32 : 0);  // the position's 32 bits follow the key's
    for (int bin = threadIdx.x; bin < BINS; bin += THREADS) histogram[bin] = 0;
    __syncthreads();
    for_each_item([&](Item<Key> item) {
      const unsigned digit = low >= 32 ? unsigned(item.key >> (low - 32)) : item.position >> low;
      if (item.masked(mask) == prefix) atomicAdd(histogram + digit % BINS, 1u);
    });
    __syncthreads();
    const unsigned first = threadIdx.x * OWN_BINS;
    unsigned own = 0;
    for (int k = 0; k < OWN_BINS; ++k) own += histogram[first + k];
    unsigned sum = below + sum_before(own);
    for (unsigned bin = first; bin < first + OWN_BINS; sum += histogram[bin++])
      if (sum < rows.count && rows.count <= sum + histogram[bin])
        found_digit = bin, found_below = sum;
    __syncthreads();
    below = found_below, left = below + histogram[found_digit];
    if (low >= 32)
      prefix.key |= Key(found_digit) << (low - 32), mask.key |= Key(BINS - 1) << (low - 32);
    else
      prefix.position |= found_digit << low, mask.position |= (BINS - 1u) << low;
    __syncthreads();
  }

  int levels = 3;
  while (1u << levels < left) ++levels;
  for (unsigned i = left + threadIdx.x; i < 1u << levels; i += THREADS) tile[i] = Item<Key>::last();
  if (threadIdx.x == 0) filled = 0;
  __syncthreads();
  for_each_item([&](Item<Key> item) {
    if (!(prefix < item.masked(mask))) tile[atomicAdd(&filled, 1u)] = item;
  });
  tile.sort(levels, 1u << levels);
  for (unsigned i = threadIdx.x; i < left; i += THREADS) runs.put(out, rows, row, run, i, tile[i]);
}

// Merges each WAYS runs. An item's new rank is its old one, plus the lesser items of the other
// runs, which it counts by interleaved binary searches.
template <class Key, int WAYS>
__global__ void merge_runs(const Item<Key>* items, void* out, Rows rows, Runs from, Runs to) {
  if (thread_index() >= i64(rows.rows) * from.total) return;
  const unsigned i = thread_index(), row = i / from.total, at = i % from.total;
  const unsigned run = at / from.length, group = run / WAYS;
  items += row * from.total;
  const Item<Key> item = items[at];
  unsigned next[WAYS - 1], end[WAYS - 1], rank = at % from.length;
#pragma unroll
  for (int k = 0; k < WAYS - 1; ++k) {
    const unsigned other = min(group * WAYS + (run + 1 + k) % WAYS, from.number);
    next[k] = min(other * from.length, from.total);
    end[k] = min(next[k] + from.length, from.total);
  }
  for (unsigned step = 1u << (31 - __clz(from.length)); step; step /= 2) {
#pragma unroll
    for (int k = 0; k < WAYS - 1; ++k) {
      const bool is_inside = next[k] + step <= end[k];
      if (items[is_inside ? next[k] + step - 1 : at] < item) next[k] += step, rank += step;
    }
  }
  to.put(out, rows, row, group, rank, item);
}
