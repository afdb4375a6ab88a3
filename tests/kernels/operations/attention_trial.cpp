#include "kernels/operations/attention_trial.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/operations/dropout_mask.hpp"
#include "support/text.hpp"

namespace rocd::suite {
namespace {

int64_t total(const Shape& lengths) { return std::reduce(lengths.begin(), lengths.end()); }
int64_t longest(const Shape& lengths) { return lengths.empty() ? 0 : std::ranges::max(lengths); }

std::string optional_text(const auto& value) { return value ? impl::text("{}", *value) : "none"; }

Tensor first_columns(const Tensor& whole, int64_t count) {
  rocd_tensor tensor = whole.c();
  Dims shape = whole.shape();
  shape[3] = count;
  tensor.shape = shape.data();
  return Tensor(tensor);
}

class AttentionTrial : public Trial {
 public:
  AttentionTrial(const AttentionSpec& spec, uint64_t seed) : Trial(seed), s_(spec) {
    const bool packed_q = !s_.lengths_q.empty();
    const Shape rows{packed_q ? 1 : s_.batch, s_.heads_q,
                     packed_q ? total(s_.lengths_q) : s_.seq_q};
    const auto rows_of = [&](int64_t columns) { return Shape{rows[0], rows[1], rows[2], columns}; };
    q_ = input("q", s_.type, rows_of(s_.dim), s_.layout,
               [&](int64_t) { return s_.q_factor * random_.value(); });
    if (packed_q) cu_seqlens_q_ = boundaries("cu_seqlens_q", s_.lengths_q);
    if (s_.mask != Mask::none) add_mask(rows_of(key_positions()));
    s_.cached ? add_cache() : add_keys();
    if (s_.bias != Bias::none) add_bias(rows_of(key_positions()));
    if (s_.alibi) add_slopes();
    if (s_.sinks) {
      sinks_ = input("sinks", Type::f32, {s_.heads_q}, Layout::dense,
                     [&](int64_t) { return s_.sink_offset + random_.value(); });
    }
    lse_strides_ = {rows[0] == 1 ? 0 : rows[1] * rows[2], rows[2], 1};
    if (s_.backward) {
      add_gradients(rows, rows_of(dim_v()));
    } else {
      out_ = output("out", s_.type, rows_of(dim_v()), s_.layout);
      if (s_.lse) lse_ = output("lse", Type::f32, rows, wild() ? Layout::wild : Layout::dense);
    }
    dropout_ = {sizeof(dropout_), s_.dropout, seed * 0x9e3779b97f4a7c15, seed % 3 * 1000};
    options_ = impl::text(
        "scale {}, causal {}, window {} to {}, softcap {}, lengths {} and {}, page size {}, "
        "dropout {}, align {}, k_scale {}, v_scale {}{}",
        optional_text(s_.scale), s_.causal, optional_text(s_.window_left),
        optional_text(s_.window_right), s_.softcap, list_text(s_.lengths_q),
        list_text(s_.lengths_k), s_.page_size, s_.dropout, s_.align, optional_text(s_.k_scale),
        optional_text(s_.v_scale), s_.latent ? ", v in k" : "");
  }

  void meet(const Context& context, rocd_device device, const CallOptions& options) override {
    if (s_.dropout == 0) return;
    mask_ = observe_mask(s_, dropout_, context, device, options);
    if (s_.backward) fill_forward_results();
    forget_results();
  }

  [[nodiscard]] Operation operation() const override {
    const Attention forward{.q = tensor_of(q_),
                            .k = tensor_of(k_),
                            .v = s_.latent ? first_columns(k_->tensor(), dim_v()) : tensor_of(v_),
                            .out = tensor_of(out_),
                            .lse = tensor_of(lse_),
                            .bias = tensor_of(bias_),
                            .scale = s_.scale,
                            .causal = s_.causal,
                            .window_left = s_.window_left,
                            .window_right = s_.window_right,
                            .cu_seqlens_q = tensor_of(cu_seqlens_q_),
                            .cu_seqlens_k = tensor_of(cu_seqlens_k_),
                            .max_seqlen_q = longest(s_.lengths_q),
                            .max_seqlen_k = s_.cached ? 0 : longest(s_.lengths_k),
                            .seqlens_k = tensor_of(seqlens_k_),
                            .block_table = tensor_of(block_table_),
                            .sinks = tensor_of(sinks_),
                            .softcap = s_.softcap,
                            .dropout = s_.dropout != 0 ? &dropout_ : nullptr,
                            .mask = tensor_of(visible_),
                            .alibi_slopes = tensor_of(slopes_),
                            .align = s_.align,
                            .k_scale = s_.k_scale,
                            .v_scale = s_.v_scale};
    if (!s_.backward) return forward;
    return AttentionBackward{forward,
                             dout_->tensor(),
                             gradients_[0]->tensor(),
                             gradients_[1]->tensor(),
                             gradients_[2]->tensor(),
                             tensor_of(gradients_[3])};
  }

  void work_out_results() override {
    if (s_.backward) return work_out_gradients();
    const Results exact = compute(Type::f64);
    const Results plain = compute(s_.type);
    const int64_t keys = longest_keys(s_);
    const double typical = std::min(1.0, 2 / std::sqrt(static_cast<double>(keys)));
    out_->expected = within_earned_bound(exact.out, plain.out, {s_.type, s_.dim + keys, typical});
    for (int64_t i = 0; i < out_->count(); ++i) {
      if (std::isinf(exact.lse[i / dim_v()])) out_->expected.bounds[i] = 0;
    }
    if (lse_ != nullptr) {
      lse_->expected = within_earned_bound(exact.lse, plain.lse, {s_.type, s_.dim + keys, 1});
    }
  }

 private:
  struct Results {
    std::vector<double> out, lse;
  };

  using Gradients = std::array<std::vector<double>, 4>;

  [[nodiscard]] bool wild() const { return s_.layout == Layout::wild; }
  [[nodiscard]] int64_t dim_v() const { return s_.dim_v.value_or(s_.dim); }

  /// For inputs whose values a wild layout would spoil by broadcasting.
  Layout whole_layout() {
    return wild() ? random_.among({Layout::bshd, Layout::transposed, Layout::padded}) : s_.layout;
  }

  /// Broadcasting would change what these mean, so they get gaps at most.
  Operand* integers(const char* name, const Shape& shape, const Shape& values) {
    return input(name, Type::i32, shape, wild() ? Layout::transposed : Layout::dense,
                 [&](int64_t i) { return static_cast<double>(values[i]); });
  }

  Operand* boundaries(const char* name, const Shape& lengths) {
    Shape ends{0};
    std::partial_sum(lengths.begin(), lengths.end(), std::back_inserter(ends));
    return integers(name, {std::ssize(ends)}, ends);
  }

  [[nodiscard]] int64_t slots() const { return longest(s_.lengths_k) / s_.page_size + 1; }

  /// That a bias or a mask spans.
  [[nodiscard]] int64_t key_positions() const {
    if (s_.page_size > 0) return slots() * s_.page_size;
    return s_.cached || s_.lengths_k.empty() ? s_.seq_k : total(s_.lengths_k);
  }

  [[nodiscard]] bool is_bottom_right() const {
    return std::max(s_.causal, s_.align) == ROCD_CAUSAL_BOTTOM_RIGHT;
  }

  /// For each of a sequence's queries and keys, with -1 for none. Both sides have the same ones.
  std::pair<Shape, Shape> draw_documents(int64_t queries, int64_t keys) {
    const int64_t count = random_.between(2, 4);
    const auto spread = [&](int64_t length) {
      Shape all(length);
      for (int64_t i = 0; i < length; ++i) all[i] = i * count / length;
      return all;
    };
    Shape of_keys = spread(keys);
    const int64_t first = random_.between(0, keys);
    std::fill_n(of_keys.begin() + first, random_.between(0, (keys - first) / 2), -1);
    return {spread(queries), of_keys};
  }

  void add_mask(Shape shape) {
    if (s_.mask != Mask::scattered) shape[1] = 1;
    if (s_.mask == Mask::padding) shape[2] = 1;
    if (wild() && random_.one_in(4)) shape[random_.between(0, 3)] = 1;
    const int64_t rows = shape[2], keys = shape[3];
    Shape ends;
    for (int64_t i = 0; i < shape[0]; ++i) {
      ends.insert(ends.end(), {random_.between(0, keys / 2), random_.between(keys / 2, keys)});
    }
    const auto documents = draw_documents(rows, keys);
    const auto is_visible = [&](int64_t row, int64_t key) {
      if (s_.mask == Mask::documents) return documents.first[row % rows] == documents.second[key];
      if (s_.mask == Mask::scattered) return row % 7 != 3 && key % 11 != 5 && !random_.one_in(3);
      return key >= ends[2 * row] && key < ends[2 * row + 1] && !random_.one_in(50);
    };
    // Any byte but 0 is true.
    visible_ = input(
        "mask", Type::boolean, shape, wild() ? Layout::wild : Layout::dense,
        [&](int64_t i) { return is_visible(i / keys, i % keys) ? 1 << (wild() ? i % 8 : 0) : 0; });
    const std::vector<double> values = visible_->values();
    const bool by_row = !s_.lengths_q.empty() && rows > 1;
    seen_.assign(by_row ? s_.batch : shape[0], std::vector<bool>(keys));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t row = i / keys;
      if (values[i] == 0) continue;
      seen_[by_row ? sequence_of(s_.lengths_q, row % rows) : row / rows / shape[1]][i % keys] =
          true;
    }
  }

  static int64_t sequence_of(const Shape& lengths, int64_t packed_row) {
    int64_t sequence = 0;
    while (packed_row >= lengths[sequence]) packed_row -= lengths[sequence++];
    return sequence;
  }

  [[nodiscard]] bool is_hidden_from_all(int64_t sequence, int64_t key) const {
    if (seen_.empty()) return false;
    const std::vector<bool>& seen = seen_[sequence % seen_.size()];
    return !seen[key % seen.size()];
  }

  void add_slopes() {
    const Shape shape = random_.one_in(3) ? Shape{s_.batch, s_.heads_q} : Shape{s_.heads_q};
    slopes_ = input("alibi_slopes", Type::f32, shape,
                    s_.layout == Layout::wild ? s_.layout : Layout::dense,
                    [&](int64_t) { return std::exp2(-2 - 6 * random_.fraction()); });
  }

  /// `holds` says whether a row, of an outer index, has a key that may be read. The rest are NaN.
  void add_k_and_v(int64_t count, int64_t rows, Layout layout,
                   const std::function<bool(int64_t, int64_t)>& holds) {
    const auto add = [&](const char* name, int64_t columns, Layout arrangement, double scale) {
      return input(name, s_.kv_type.value_or(s_.type), {count, s_.heads_k, rows, columns},
                   arrangement, [&](int64_t i) {
                     const int64_t row = i / columns;
                     return holds(row / rows / s_.heads_k, row % rows) ? random_.value() / scale
                                                                       : NAN;
                   });
    };
    k_ = add("k", s_.dim, layout, s_.k_scale.value_or(1));
    v_ = s_.latent ? k_ : add("v", dim_v(), s_.layout_v.value_or(layout), s_.v_scale.value_or(1));
  }

  void add_keys() {
    const bool packed = !s_.lengths_k.empty();
    add_k_and_v(
        packed ? 1 : s_.batch, key_positions(), visible_ != nullptr ? whole_layout() : s_.layout,
        [&](int64_t sequence, int64_t key) {
          return !is_hidden_from_all(packed ? sequence_of(s_.lengths_k, key) : sequence, key);
        });
    if (packed) cu_seqlens_k_ = boundaries("cu_seqlens_k", s_.lengths_k);
  }

  [[nodiscard]] bool is_cached(int64_t sequence, int64_t key) const {
    return key < s_.lengths_k[sequence] && !is_hidden_from_all(sequence, key);
  }

  void add_cache() {
    const Layout layout = whole_layout();
    seqlens_k_ = integers("seqlens_k", {s_.batch}, s_.lengths_k);
    if (s_.page_size > 0) return add_pages(layout);
    add_k_and_v(s_.batch, s_.seq_k, layout, std::bind_front(&AttentionTrial::is_cached, this));
  }

  /// Pages are shuffled, some belong to nobody, and unused table entries point far outside.
  void add_pages(Layout layout) {
    const int64_t slots = this->slots();
    Shape pages(s_.batch * slots);
    std::iota(pages.begin(), pages.end(), 0);
    for (int64_t i = std::ssize(pages) - 1; i > 0; --i) {
      std::swap(pages[i], pages[random_.between(0, i)]);
    }
    Shape slot_of(pages.size());
    for (int64_t i = 0; i < std::ssize(pages); ++i) {
      const int64_t remaining = s_.lengths_k[i / slots] - i % slots * s_.page_size;
      slot_of[pages[i]] = i;
      const int64_t queries = s_.lengths_q.empty() ? s_.seq_q : s_.lengths_q[i / slots];
      const bool is_behind = is_bottom_right() && s_.window_left &&
                             remaining - s_.page_size - queries >= *s_.window_left;
      if (remaining <= 0 || is_behind) pages[i] = random_.among({-1, INT32_MAX});
    }
    add_k_and_v(std::ssize(pages), s_.page_size, layout, [&](int64_t page, int64_t row) {
      return is_cached(slot_of[page] / slots, slot_of[page] % slots * s_.page_size + row);
    });
    block_table_ = integers("block_table", {s_.batch, slots}, pages);
  }

  void add_bias(Shape shape) {
    Type type = s_.type;
    if (wild()) {
      for (int64_t& size : shape) size = random_.one_in(4) ? 1 : size;
      if (random_.one_in(4)) shape.erase(shape.begin(), shape.begin() + random_.between(1, 2));
      if (random_.one_in(2)) type = Type::f32;
    }
    const int64_t rows = shape.rbegin()[1], keys = shape.back();
    std::pair<Shape, Shape> documents;
    if (s_.bias == Bias::blocks) documents = draw_documents(rows, keys);
    bias_ = input("bias", type, shape, wild() ? Layout::wild : Layout::dense, [&](int64_t i) {
      if (s_.bias == Bias::blocks) {
        return documents.first[i / keys % rows] == documents.second[i % keys] ? 0 : -HUGE_VAL;
      }
      if (s_.bias == Bias::swamping && i / shape.back() % 3 == 1) {
        return type == Type::f16 ? -6e4 : -1e9;
      }
      const bool hidden =
          s_.bias == Bias::hiding && (i / shape.back() % 5 == 2 || random_.one_in(4));
      return hidden ? -HUGE_VAL : random_.value();
    });
  }

  void add_gradients(const Shape& rows, const Shape& like_out) {
    out_ = input("out", s_.type, like_out, whole_layout());
    lse_ = input("lse", Type::f32, rows, wild() ? whole_layout() : Layout::dense);
    dout_ = input("dout", s_.type, like_out, s_.layout);
    gradients_ = {
        output("dq", s_.type, q_->shape(), s_.layout),
        output("dk", s_.type, k_->shape(), s_.layout),
        output("dv", s_.type, v_->shape(), s_.layout_v.value_or(s_.layout)),
        s_.sinks ? output("dsinks", Type::f32, {s_.heads_q}, wild() ? Layout::wild : Layout::dense)
                 : nullptr};
    if (s_.dropout == 0) fill_forward_results();
  }

  void fill_forward_results() {
    const Results exact = compute(Type::f64);
    out_->fill([&](int64_t i) { return exact.out[i]; });
    lse_->fill([&](int64_t i) { return exact.lse[i]; });
  }

  void work_out_gradients() {
    const Gradients exact = differentiate(Type::f64, {}, {});
    // Plain arithmetic overflows on such scores, and so earns no allowance.
    const Gradients plain =
        s_.q_factor > 1000 ? exact : differentiate(s_.type, out_->view(4), lse_->view(3));
    // dq and dk are differences, which cancel where a row sees one key. With out 0 they do not.
    const double zero = 0;
    const Gradients minuends = differentiate(Type::f64, {&zero, Type::f64, {}}, {});
    const int64_t rows = s_.heads_q / s_.heads_k * longest_queries(s_);
    if (s_.sinks) {
      const int64_t terms = s_.batch * longest_queries(s_);
      gradients_[3]->expected =
          within_earned_bound(exact[3], plain[3], {s_.type, terms * dim_v(), 1});
    }
    for (std::size_t g = 0; g < 3; ++g) {
      double typical = 0;
      for (const double value : minuends[g]) typical = std::max(typical, std::abs(value));
      const int64_t terms = s_.dim + dim_v() + (g == 0 ? longest_keys(s_) : rows);
      Expectation& expected = gradients_[g]->expected;
      expected = within_earned_bound(exact[g], plain[g], {s_.type, terms, typical});
      // In a row of zeros every product is 0, whereas one element can cancel by chance. RDNA 3's
      // inexact sums then err by far less than a 16-bit subnormal.
      const int64_t columns = g == 2 ? dim_v() : s_.dim;
      for (int64_t first = 0; first < std::ssize(exact[g]); first += columns) {
        const auto has_zeros = [&](const std::vector<double>& values) {
          return std::count(&values[first], &values[first] + columns, 0) == columns;
        };
        if (has_zeros(exact[g]) && has_zeros(minuends[g]))
          std::fill_n(&expected.bounds[first], columns, 0);
      }
    }
  }

  [[nodiscard]] Results compute(Type arithmetic) const {
    Results results{.lse = std::vector<double>(out_->count() / dim_v())};
    reference::Attention problem = inputs();
    problem.out = out_->view(4, results.out);
    problem.lse = {results.lse.data(), Type::f64, lse_strides_};
    reference::attention(problem, arithmetic);
    return results;
  }

  [[nodiscard]] Gradients differentiate(Type arithmetic, const reference::View& out,
                                        const reference::View& lse) const {
    Gradients results;
    reference::Attention problem = inputs();
    problem.out = out;
    problem.lse = lse;
    problem.dout = dout_->view(4);
    problem.dq = q_->view(4, results[0]);
    problem.dk = k_->view(4, results[1]);
    problem.dv = v_->view(4, results[2]);
    if (s_.sinks) problem.dsinks = sinks_->view(1, results[3]);
    reference::attention_backward(problem, arithmetic);
    return results;
  }

  [[nodiscard]] reference::Attention inputs() const {
    const bool causal = s_.causal != ROCD_CAUSAL_NONE;
    return {.batch = s_.batch,
            .heads_q = s_.heads_q,
            .heads_k = s_.heads_k,
            .seq_q = s_.seq_q,
            .seq_k = s_.seq_k,
            .dim = s_.dim,
            .dim_v = dim_v(),
            .scale = s_.scale ? *s_.scale : 1 / std::sqrt(static_cast<double>(s_.dim)),
            .softcap = s_.softcap,
            .window_left = s_.window_left,
            .window_right = causal ? 0 : s_.window_right,
            .bottom_right = is_bottom_right(),
            .q = q_->view(4),
            .k = k_->view(4),
            .v = v_->view(4),
            .bias = view_of(bias_, 4),
            .cu_seqlens_q = view_of(cu_seqlens_q_),
            .cu_seqlens_k = view_of(cu_seqlens_k_),
            .seqlens_k = view_of(seqlens_k_),
            .sinks = view_of(sinks_),
            .block_table = view_of(block_table_, 2),
            .page_size = s_.page_size,
            .dropout = s_.dropout,
            .kept = mask_.view(),
            .mask = view_of(visible_, 4),
            .alibi_slopes = view_of(slopes_, 2),
            .k_scale = s_.k_scale.value_or(1),
            .v_scale = s_.v_scale.value_or(1)};
  }

  AttentionSpec s_;
  std::array<int64_t, 4> lse_strides_{};
  Operand *q_{}, *k_{}, *v_{}, *out_{}, *lse_{}, *bias_{}, *sinks_{};
  Operand *cu_seqlens_q_{}, *cu_seqlens_k_{}, *seqlens_k_{}, *block_table_{};
  Operand *visible_{}, *slopes_{}, *dout_{};
  std::vector<std::vector<bool>> seen_;  ///< Whether the mask shows a key to any query.
  std::array<Operand*, 4> gradients_{};
  mutable rocd_dropout dropout_{};  ///< Forward writes to it.
  DropoutMask mask_;
};

}  // namespace

int64_t longest_queries(const AttentionSpec& spec) {
  return spec.lengths_q.empty() ? spec.seq_q : longest(spec.lengths_q);
}

int64_t longest_keys(const AttentionSpec& spec) {
  return spec.lengths_k.empty() ? spec.seq_k : longest(spec.lengths_k);
}

std::unique_ptr<Trial> make_trial(const AttentionSpec& spec, uint64_t seed) {
  return std::make_unique<AttentionTrial>(spec, seed);
}

}  // namespace rocd::suite
