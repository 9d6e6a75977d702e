// Copies x, and leaves the error's code where the host will find it after its next wait.
template <class T>
__global__ void guard(const T* x, const bool* is_wrong, T* out, i64 size, u64 report, int code) {
  const i64 i = thread_index();
  if (i >= size) return;
  out[i] = x[i];
  if (is_wrong[i]) *(volatile int*)report = code;
}
