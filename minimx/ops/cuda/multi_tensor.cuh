// Many arrays in one launch. Each has blocks of its own, and they are listed in an argument.

constexpr int PER_THREAD = 4, PER_BLOCK = 256 * PER_THREAD;

template <int WORDS> struct Item { i64 first_block, size, words[WORDS]; };

template <int WORDS, int CAPACITY> struct List {
  i64 count;
  Item<WORDS> at[CAPACITY];

  // The position of the item that this block works on.
  __device__ int own() const {
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      if (at[middle].first_block <= blockIdx.x) low = middle; else high = middle;
    }
    return low;
  }
};

// The first of this thread's elements, which lie 256 apart.
template <int WORDS> __device__ i64 first_element(const Item<WORDS>& item) {
  return (blockIdx.x - item.first_block) * PER_BLOCK + threadIdx.x;
}
