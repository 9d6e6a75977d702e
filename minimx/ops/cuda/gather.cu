// The table is (outer, size, inner), and what is taken from it is (outer, count, inner).

__device__ i64 place_in_table(i64 i, const i64* indices, i64 size, i64 count, i64 inner) {
  const i64 index = min(max(indices[i / inner % count], 0LL), size - 1);
  return (i / inner / count * size + index) * inner + i % inner;
}

template <class T>
__global__ void scatter_add(const T* updates, const i64* indices, T* table, i64 total, i64 size,
                            i64 count, i64 inner) {
  const i64 i = thread_index();
  if (i < total) atomicAdd(table + place_in_table(i, indices, size, count, inner), updates[i]);
}
