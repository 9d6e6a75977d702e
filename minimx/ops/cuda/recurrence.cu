// What a recurrence does between its matrix products. T is the type of the products' operands;
// states and the products themselves are Wide<T>. A thread has one unit of one sequence.

enum Cell { rnn_relu, rnn_tanh, lstm, gru };

template <Cell C> constexpr int GATES = C == lstm ? 4 : C == gru ? 3 : 1;

// A state has `columns` elements: `width` hidden values, then an LSTM's memory. A gate has `size`.
struct Sizes { int batch, size, width, columns, padded_size, padded_width; };

struct Range { double low, high; };

// A stack of `count` matrices, of which `rows` x `columns` are copied to a stack of another shape.
struct Copy { int count, rows, columns, from_rows, from_columns, to_rows, to_columns; };

// The rest of `to` becomes zero, and so do the rows that `running`, if given, marks false.
template <class From, class To>
__global__ void copy_padded(const From* from, To* to, const bool* running, Copy c) {
  if (thread_index() >= c.count * c.to_rows * c.to_columns) return;
  int index = thread_index(), column = index % c.to_columns, line = index / c.to_columns;
  int row = line % c.to_rows, matrix = line / c.to_rows;
  bool is_copied = row < c.rows && column < c.columns && (!running || running[row]);
  to[index] = convert<To>(
      is_copied ? from[(matrix * c.from_rows + row) * c.from_columns + column] : From(0.f));
}

// An element of a split-K product, whose parts lie `stride` apart.
template <class W> __device__ W sum_parts(const W* first, int parts, int stride) {
  W sum = 0;
#pragma unroll 4
  for (int part = 0; part < parts; ++part) sum += first[part * stride];
  return sum;
}

template <class W> __device__ W sigmoid(W x) { return 1 / (1 + exp(-x)); }

// One unit's step. `before` is what it carries by itself: an LSTM's memory, or its hidden value.
template <Cell C, class W> struct Unit {
  W gate[GATES<C>], before, echo, memory, squashed, hidden;
  bool is_clipped;

  template <class T>
  __device__ Unit(const T* i2h, const W* h2h, int parts, const W* bias, const W* state, Sizes s,
                  Range range, int row, int unit) {
    constexpr int G = GATES<C>;
    W x[G], h[G];
    before = state[row * s.columns + (C == lstm ? s.width : 0) + unit];
#pragma unroll
    for (int g = 0; g < G; ++g) {
      x[g] = W(i2h[(row * G + g) * s.size + unit]);
      h[g] = bias[g * s.size + unit];
    }
#pragma unroll 4
    for (int part = 0; part < parts; ++part) {
#pragma unroll
      for (int g = 0; g < G; ++g)
        h[g] += h2h[((part * s.batch + row) * G + g) * s.padded_size + unit];
    }
    if constexpr (C == lstm) {
#pragma unroll
      for (int g = 0; g < G; ++g) gate[g] = g == 2 ? tanh(x[g] + h[g]) : sigmoid(x[g] + h[g]);
      W unclipped = gate[1] * before + gate[0] * gate[2], low = range.low, high = range.high;
      is_clipped = unclipped < low || unclipped > high;
      memory = smaller(larger(unclipped, low), high);
      squashed = tanh(memory);
      hidden = gate[3] * squashed;
    } else if constexpr (C == gru) {
      gate[0] = sigmoid(x[0] + h[0]);
      gate[1] = sigmoid(x[1] + h[1]);
      echo = gate[0] * h[2];
      gate[2] = tanh(x[2] + echo);
      hidden = gate[2] + gate[1] * (before - gate[2]);
    } else {
      hidden = C == rnn_relu ? larger(x[0] + h[0], W(0)) : tanh(x[0] + h[0]);
    }
  }

  // Fills in the gradients of the input's share of the gates, and returns that of `before`.
  __device__ W pull_back(W d_hidden, W d_memory, W (&d)[GATES<C>]) const {
    if constexpr (C == lstm) {
      d_memory = is_clipped ? W(0) : d_memory + d_hidden * gate[3] * (1 - squashed * squashed);
      d[0] = d_memory * (gate[0] * gate[2]) * (1 - gate[0]);
      d[1] = d_memory * (gate[1] * before) * (1 - gate[1]);
      d[2] = d_memory * gate[0] * (1 - gate[2] * gate[2]);
      d[3] = d_hidden * hidden * (1 - gate[3]);
      return d_memory * gate[1];
    } else if constexpr (C == gru) {
      d[2] = d_hidden * (1 - gate[1]) * (1 - gate[2] * gate[2]);
      d[0] = d[2] * echo * (1 - gate[0]);
      d[1] = d_hidden * (gate[1] * (before - gate[2])) * (1 - gate[1]);
      return d_hidden * gate[1];
    } else {
      W sign = hidden > 0 ? W(1) : hidden;  // NaN stays
      d[0] = d_hidden * (C == rnn_relu ? sign : 1 - hidden * hidden);
      return 0;
    }
  }
};

// `operand` gets the hidden values, padded for the product that follows.
template <class T, Cell C, bool PROJECTS>
__global__ void cell_forward(const T* i2h, const Wide<T>* h2h, const Wide<T>* bias,
                             const bool* running, const Wide<T>* before, Wide<T>* after,
                             T* operand, int parts, Sizes s, Range range) {
  using W = Wide<T>;
  int index = thread_index(), row = index / s.padded_size, unit = index % s.padded_size;
  if (row >= s.batch) return;
  W hidden = 0;
  if (unit < s.size) {
    int at = row * s.columns + unit;
    bool runs = running[row];
    W kept = PROJECTS ? W(0) : before[at];
    Unit<C, W> step(i2h, h2h, parts, bias, before, s, range, row, unit);
    hidden = runs ? step.hidden : kept;
    if constexpr (!PROJECTS) after[at] = hidden;
    if constexpr (C == lstm) after[at + s.width] = runs ? step.memory : step.before;
  }
  operand[index] = T(hidden);
}

template <class T>
__global__ void store_projected(const Wide<T>* product, const bool* running, const Wide<T>* before,
                                Wide<T>* after, T* operand, int parts, Sizes s) {
  int index = thread_index(), row = index / s.padded_width, unit = index % s.padded_width;
  if (row >= s.batch) return;
  Wide<T> hidden = 0;
  if (unit < s.width) {
    int at = row * s.columns + unit;
    hidden = sum_parts(product + index, parts, s.batch * s.padded_width);
    after[at] = hidden = running[row] ? hidden : before[at];
  }
  operand[index] = T(hidden);
}

// The gradient of a state: `dy`, and what the step that read the state passes back, which is
// `carry` directly and `product` through the weight. After the last step `running` is null.
template <class W> struct StateGrad {
  const W* dy;
  W* carry;
  const W* product;
  const bool* running;
  i64 parts;

  __device__ W at(int row, int column, Sizes s) const {
    W d = dy[row * s.columns + column];
    if (!running) return d;
    d += carry[row * s.columns + column];
    if (column >= s.width) return d;
    bool runs = running[row];
    W passed = sum_parts(product + row * s.padded_width + column, parts, s.batch * s.padded_width);
    return runs ? d + passed : d;
  }
};

// With a projection, the hidden values' gradient is the product `d_unprojected`, and they are
// left in `unprojected`. `d_i2h` may be `i2h`, and `d_h2h` may be `h2h`.
template <class T, Cell C, bool PROJECTS>
__global__ void cell_backward(StateGrad<Wide<T>> d_after, const T* i2h, const Wide<T>* h2h,
                              const Wide<T>* bias, const bool* running, const Wide<T>* before,
                              T* d_i2h, T* d_h2h, const Wide<T>* d_unprojected, T* unprojected,
                              int parts, Sizes s, Range range) {
  using W = Wide<T>;
  constexpr int G = GATES<C>;
  int index = thread_index(), row = index / s.padded_size, unit = index % s.padded_size;
  if (row >= s.batch) return;
  W d[G] = {}, hidden = 0;
  bool runs = running[row] && unit < s.size;
  if (unit < s.size) {
    int at = row * s.columns + unit;
    W d_memory = C == lstm ? d_after.at(row, s.width + unit, s) : W(0);
    W d_hidden = PROJECTS ? sum_parts(d_unprojected + index, parts, s.batch * s.padded_size)
                          : d_after.at(row, unit, s);
    Unit<C, W> step(i2h, h2h, 1, bias, before, s, range, row, unit);
    W d_before = step.pull_back(d_hidden, d_memory, d);
    if constexpr (C == lstm) d_after.carry[at + s.width] = runs ? d_before : d_memory;
    if constexpr (!PROJECTS) d_after.carry[at] = !runs ? d_hidden : C == gru ? d_before : W(0);
#pragma unroll
    for (int g = 0; g < G; ++g) d_i2h[(row * G + g) * s.size + unit] = T(runs ? d[g] : W(0));
    if constexpr (C == gru) d[2] *= step.gate[0];
    hidden = step.hidden;
  }
#pragma unroll
  for (int g = 0; g < G; ++g) d_h2h[(row * G + g) * s.padded_size + unit] = T(runs ? d[g] : W(0));
  if constexpr (PROJECTS) unprojected[index] = T(runs ? hidden : W(0));
}

// The projected values' gradient goes to `operand`, or past the step where that does not run.
template <class T>
__global__ void load_projected_grad(StateGrad<Wide<T>> d_after, const bool* running, T* operand,
                                    Sizes s) {
  int index = thread_index(), row = index / s.padded_width, unit = index % s.padded_width;
  if (row >= s.batch) return;
  Wide<T> d = 0, zero = 0;
  if (unit < s.width) {
    d = d_after.at(row, unit, s);
    d_after.carry[row * s.columns + unit] = running[row] ? zero : d;
  }
  operand[index] = T(running[row] ? d : zero);
}

template <class W> __global__ void first_state_grad(StateGrad<W> d_first, Sizes s) {
  int index = thread_index(), row = index / s.columns;
  if (row < s.batch) d_first.carry[index] = d_first.at(row, index % s.columns, s);
}
