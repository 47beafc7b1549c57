#include "backends/cpu/product_rate.hpp"

#include <omp.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

#include "backends/cpu/products/multipliers.hpp"
#include "backends/cpu/products/onednn_matmul.hpp"
#include "backends/cpu/products/tiled_product.hpp"

namespace lockstep::cpu {
namespace {

/// The times of at least three runs that together take at least 20 ms, the shortest first.
template <class Work>
std::vector<double> time_runs(Work work) {
  std::vector<double> times;
  for (double spent = 0; times.size() < 3 || spent < 0.02; spent += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    work();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times;
}

double flops_of(const ProductShape& shape) {
  return 2 * static_cast<double>(shape.rows * shape.columns) * static_cast<double>(shape.depth);
}

/// With varied values, because zeros draw less power and so can run at a faster clock.
void fill_with_samples(const Matrix& matrix) {
  for (int64_t i = 0; i < matrix.rows * matrix.columns; ++i) {
    const float value = static_cast<float>(i % 251) / 127 - 1;
    if (matrix.dtype == DType::bf16) {
      matrix.at<BFloat16>(0)[i] = BFloat16(value);
    } else {
      matrix.at<float>(0)[i] = value;
    }
  }
}

double cached_rate(Team& team, Multiplier& multiplier, const ProductShape& shape) {
  multiplier.expect(shape);
  const DType dtype = multiplier.format().dtype;
  const auto repeats = static_cast<int64_t>(2e7 / flops_of(shape));
  std::vector<double> rates(static_cast<size_t>(team.threads()));
  team.run(team.threads(), [&](int64_t task, Scratch scratch) {
    const Matrix a = scratch.take_matrix(dtype, shape.rows, shape.depth);
    const Matrix b = scratch.take_matrix(dtype, shape.depth, shape.columns);
    const Matrix c = scratch.take_matrix(DType::fp32, shape.rows, shape.columns);
    fill_with_samples(a);
    fill_with_samples(b);
    const Panels packed = multiplier.right(b, scratch);
    const std::vector<double> times = time_runs([&] {
      for (int64_t i = 0; i < repeats; ++i) multiplier.multiply(a, packed, c, false, scratch);
    });
    // Not the very best, which may be from before a thread that shares this core had started.
    const double seconds = times[times.size() / 8];
    rates[static_cast<size_t>(task)] = flops_of(shape) * static_cast<double>(repeats) / seconds;
  });
  return std::accumulate(rates.begin(), rates.end(), 0.0);
}

struct SampleMatrix {
  SampleMatrix(const dnnl::engine& engine, DType dtype, int64_t rows, int64_t columns)
      : memory({{rows, columns}, onednn_type(dtype), dnnl::memory::format_tag::ab}, engine),
        view(Matrix::dense(static_cast<std::byte*>(memory.get_data_handle()), dtype, rows, columns)) {
    fill_with_samples(view);
  }

  dnnl::memory memory;
  Matrix view;
};

/// Times c = a * b in each of the ways that there are.
class ProductTimer {
 public:
  explicit ProductTimer(int threads) : team_(threads), multipliers_(Multipliers::for_this_machine(threads)) {}

  const dnnl::engine& engine() const { return engine_; }

  double seconds(const Matrix& c, const Matrix& a, const Matrix& b) {
    const TiledProduct tiled(team_, multipliers_.for_layers(a.dtype), {c.rows, c.columns, a.columns});
    const double ours = time_runs([&] { tiled.set(c, a, b); }).front();
    omp_set_num_threads(team_.threads());
    const double theirs = onednn_seconds(c, a, b);
    omp_set_num_threads(1);
    return std::min(ours, theirs);
  }

 private:
  dnnl::memory wrap(const Matrix& matrix) const {
    const dnnl::memory::dims strides{matrix.row_stride, matrix.column_stride};
    return {{{matrix.rows, matrix.columns}, onednn_type(matrix.dtype), strides}, engine_, matrix.data};
  }

  double onednn_seconds(const Matrix& c, const Matrix& a, const Matrix& b) {
    const dnnl::memory left = wrap(a);
    const dnnl::memory result = wrap(c);
    const auto plan_with = [&](const dnnl::memory::desc& right) {
      return plan_matmul(engine_, left.get_desc(), right, result.get_desc(), {});
    };
    const auto time = [&](const dnnl::memory& right) {
      const dnnl::matmul product(plan_with(right.get_desc()));
      const auto multiply = [&] {
        product.execute(stream_, {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, result}});
        stream_.wait();
      };
      return time_runs(multiply).front();
    };
    dnnl::memory plain = wrap(b);
    const dnnl::memory::desc chosen =
        plan_with({{b.rows, b.columns}, onednn_type(b.dtype), dnnl::memory::format_tag::any}).weights_desc();
    if (chosen == plain.get_desc()) return time(plain);
    dnnl::memory packed(chosen, engine_);
    dnnl::reorder(plain, packed).execute(stream_, plain, packed);
    return std::min(time(plain), time(packed));
  }

  Team team_;
  Multipliers multipliers_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
};

}  // namespace

double peak_flops(DType dtype, int threads) {
  Team team(threads);
  Multipliers multipliers = Multipliers::for_this_machine(threads);
  Multiplier& chosen = multipliers.for_layers(dtype);
  const double own = cached_rate(team, multipliers.own, {24, 64, 96});
  return std::max(own, cached_rate(team, chosen, {96, 128, 256}));
}

double product_rate(std::span<const Product> products, DType dtype, int threads) {
  // More tokens would take more memory and time, at the same rate.
  constexpr int64_t most_tokens = 2048;
  if (!onednn_is_native(dtype)) dtype = DType::fp32;
  ProductTimer timer(threads);
  double flops = 0;
  double seconds = 0;
  for (const Product& product : products) {
    const int64_t tokens = std::min(product.tokens, most_tokens);
    const SampleMatrix x(timer.engine(), dtype, tokens, product.in);
    const SampleMatrix y(timer.engine(), dtype, tokens, product.out);
    const SampleMatrix weight(timer.engine(), dtype, product.out, product.in);
    const SampleMatrix d_weight(timer.engine(), DType::fp32, product.out, product.in);
    const double each = timer.seconds(y.view, x.view, weight.view.transposed()) +
                        timer.seconds(x.view, y.view, weight.view) +
                        timer.seconds(d_weight.view, y.view.transposed(), x.view);
    const double times = static_cast<double>(product.count * product.tokens) / static_cast<double>(tokens);
    flops += times * 3 * flops_of({tokens, product.out, product.in});
    seconds += times * each;
  }
  return flops / seconds;
}

}  // namespace lockstep::cpu
