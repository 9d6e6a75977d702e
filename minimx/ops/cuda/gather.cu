// The table is (outer, size, inner), and what is taken from it is (outer, count, inner).
struct Sizes {
  i64 total, size, count, inner;

  __device__ i64 clipped(i64 index) const { return min(max(index, 0LL), size - 1); }
  __device__ i64 in_table(i64 i, i64 index) const {
    return (i / inner / count * size + index) * inner + i % inner;
  }
};

template <class T, class Acc>
__global__ void scatter_add(const T* updates, const i64* indices, Acc* table, Sizes sizes) {
  const i64 i = thread_index();
  if (i >= sizes.total) return;
  const i64 index = sizes.clipped(indices[i / sizes.inner % sizes.count]);
  atomicAdd(table + sizes.in_table(i, index), convert<Acc>(updates[i]));
}

// `order` sorts the indices. The thread at the first of several equal ones adds up all of theirs.
template <class T>
__global__ void scatter_in_order(const T* updates, const i64* indices, const i64* order, T* table,
                                 Sizes sizes) {
  const i64 i = thread_index();
  if (i >= sizes.total) return;
  const auto index_at = [&](i64 rank) { return sizes.clipped(indices[order[rank]]); };
  const i64 first = i / sizes.inner % sizes.count, index = index_at(first);
  if (first && index_at(first - 1) == index) return;
  i64 end = first + 1;  // found by galloping, so that the loads below need not wait for each other
  for (i64 step = 1; step;) {
    const bool is_same = end + step <= sizes.count && index_at(end + step - 1) == index;
    end += is_same ? step : 0;
    step = is_same ? 2 * step : step / 2;
  }
  Wide<T> sum = 0;
#pragma unroll 8
  for (i64 rank = first; rank < end; ++rank)
    sum += Wide<T>(updates[i + (order[rank] - first) * sizes.inner]);
  table[sizes.in_table(i, index)] = T(sum);
}

// An index that is out of range becomes 0, and leaves an error's code as in guard.cu.
__global__ void in_range(const i64* indices, i64* out, i64 total, i64 size, u64 report, int code) {
  const i64 i = thread_index();
  if (i >= total) return;
  const i64 index = indices[i];
  const bool is_wrong = index < -size || index >= size;
  out[i] = is_wrong ? 0 : index < 0 ? index + size : index;
  if (is_wrong) *(volatile int*)report = code;
}

// The rows are distinct and in range. `total` counts the elements to write.
template <class T>
__global__ void put_rows(T* table, const i64* rows, const T* values, i64 total, i64 inner) {
  const i64 i = thread_index();
  if (i < total) table[rows[i / inner] * inner + i % inner] = values[i];
}
