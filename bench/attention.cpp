#include <cmath>
#include <numeric>

#include "operation.hpp"

namespace rocd::bench {
namespace {

constexpr int64_t kDim = 128;

// How the call is told which keys are visible.
enum class Told { kByOptions, kByMask };

struct Shape {
  int64_t heads_q, heads_k, queries, keys;
  int64_t page_size = 0;  // 0: dense.
  int64_t dim = kDim;
  int64_t dim_v = dim;  // If less, v is a view of k.
  // Prefill is causal within documents of this length, and decode sees this many keys.
  int64_t visible = keys;
  Told told = Told::kByOptions;
  bool has_fp8_cache = false;

  bool is_prefill() const { return queries > 1; }
  int64_t first_key(int64_t query) const { return query / visible * visible; }
  int64_t end_key(int64_t query) const { return is_prefill() ? query + 1 : visible; }
};

class Forward : public Operation {
 public:
  Forward(const Target& target, Type type, Shape shape)
      : Operation(target),
        shape_(shape),
        page_rows_(shape.page_size ? shape.page_size : shape.keys),
        pages_(shape.keys / page_rows_),
        q_(target, type, {1, shape.heads_q, shape.queries, shape.dim}),
        k_(target, shape.has_fp8_cache ? impl::kE4m3 : type,
           {pages_, shape.heads_k, page_rows_, shape.dim}),
        v_(target, k_.type(), is_latent() ? Dims{1} : k_.shape()),
        out_(target, type, {1, shape.heads_q, shape.queries, shape.dim_v}),
        table_(target, kI32, {1, pages_}),
        call_{.q = q_.tensor(), .k = k_.tensor(), .v = v_.tensor(), .out = out_.tensor()} {
    if (is_latent()) {
      call_.v = k_.part(0, {pages_, shape.heads_k, page_rows_, shape.dim_v})
                    .with_strides(call_.k.strides());
    }
    // An odd multiple, modulo a power of two, scatters the pages and uses each once.
    for (int64_t page = 0; page < pages_; ++page)
      table_.host<int32_t>()[page] = static_cast<int32_t>(page * 197 % pages_);
    table_.upload();
    if (shape.page_size) call_.block_table = table_.tensor();
    shape.told == Told::kByMask ? add_mask(target) : add_lengths(target);
    if (shape.has_fp8_cache) narrow_cache();
    define({shape.is_prefill() ? "prefill" : "decode", {&q_, &k_, &v_}, {&out_}},
           [this](int64_t) { return call_; });
    const int64_t pairs = shape.is_prefill() ? shape.keys * (shape.visible + 1) / 2 : shape.visible;
    flops = static_cast<double>(2 * shape.heads_q * pairs * (shape.dim + shape.dim_v));
    bytes = static_cast<double>(k_.bytes() + v_.bytes());
  }

  void check(std::string_view author) const override {
    // ggml keeps its running sum of f16 values in f16.
    const bool sums_in_f16 = author == "ggml" && out_.type().fraction_bits == kF16.fraction_bits;
    for (const int64_t index : spots(out_.size())) {
      const int64_t row = index / shape_.dim_v;
      const std::vector<double> weights = softmax(row);
      Expected expected;
      for (int64_t key = 0; key < std::ssize(weights); ++key)
        expected.add(weights[key] *
                     (is_latent() ? k_ : v_)[start_of(row, key) + index % shape_.dim_v]);
      expected.compare(out_, index, sums_in_f16 ? 32 : 1);
    }
  }

 protected:
  // Where a key of this row of q begins in k and v.
  int64_t start_of(int64_t row, int64_t key) const {
    const int64_t head = row / shape_.queries / (shape_.heads_q / shape_.heads_k);
    const int64_t page = table_.host<int32_t>()[key / page_rows_];
    return ((page * shape_.heads_k + head) * page_rows_ + key % page_rows_) * shape_.dim;
  }

  // The product of a row of `queries`, which is shaped like q, with a key of k or v.
  Expected dot(const Array& queries, int64_t row, const Array& keys, int64_t key) const {
    const int64_t start = start_of(row, key);
    Expected product;
    for (int64_t d = 0; d < shape_.dim; ++d)
      product.add(queries[row * shape_.dim + d] * keys[start + d]);
    return product;
  }

  std::vector<double> softmax(int64_t row) const {
    const int64_t query = row % shape_.queries;
    std::vector<double> weights(shape_.end_key(query));
    for (int64_t key = shape_.first_key(query); key < std::ssize(weights); ++key)
      weights[key] = std::exp(dot(q_, row, k_, key).sum() / std::sqrt(shape_.dim));
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= sum;
    return weights;
  }

  Shape shape_;
  int64_t page_rows_, pages_;
  Array q_, k_, v_, out_, table_;
  std::optional<Array> visibility_;
  Attention call_;

 private:
  bool is_latent() const { return shape_.dim_v < shape_.dim; }

  void add_mask(const Target& target) {
    const Array& mask = visibility_.emplace(target, impl::kBool, Dims{shape_.queries, shape_.keys});
    for (int64_t i = 0; i < mask.size(); ++i) {
      const int64_t query = i / shape_.keys, key = i % shape_.keys;
      mask.host<bool>()[i] = key >= shape_.first_key(query) && key < shape_.end_key(query);
    }
    mask.upload();
    call_.mask = mask.tensor();
  }

  void add_lengths(const Target& target) {
    if (shape_.is_prefill()) call_.causal = ROCD_CAUSAL_TOP_LEFT;
    if (shape_.visible == shape_.keys && shape_.page_size == 0) return;
    const Array& ends = visibility_.emplace(target, kI32, Dims{shape_.keys / shape_.visible + 1});
    for (int64_t i = 0; i < ends.size(); ++i)
      ends.host<int32_t>()[i] = static_cast<int32_t>(i * shape_.visible);
    ends.upload();
    if (shape_.is_prefill()) {
      call_.cu_seqlens_q = call_.cu_seqlens_k = ends.tensor();
      call_.max_seqlen_q = call_.max_seqlen_k = shape_.visible;
    } else {
      call_.seqlens_k = ends.part(1, {1});
    }
  }

  // To magnitudes below 2, with subnormals among them.
  void narrow_cache() const {
    for (const Array* cache : {&k_, &v_}) {
      for (int64_t i = 0; i < cache->size(); ++i) cache->host<uint8_t>()[i] &= 0xbf;
      cache->upload();
    }
  }
};

class Backward : public Forward {
 public:
  Backward(const Target& target, Type type, Shape shape)
      : Forward(target, type, shape),
        lse_(target, kF32, {1, shape.heads_q, shape.queries}),
        dout_(target, type, q_.shape()),
        dq_(target, type, q_.shape()),
        dk_(target, type, k_.shape()),
        dv_(target, type, v_.shape()) {
    call_.lse = lse_.tensor();
    run();  // Still the forward call.
    target.context.synchronize(target.device, target.stream);
    define({"backward", {&q_, &k_, &v_, &dout_}, {&dq_, &dk_, &dv_}}, [this](int64_t) {
      return AttentionBackward{call_, dout_.tensor(), dq_.tensor(), dk_.tensor(), dv_.tensor()};
    });
    flops *= 2.5;  // Five products, to forward's two.
  }

  // Only the last queries see the last keys, so a few rows give a key's whole gradient.
  void check(std::string_view /*author*/) const override {
    const int64_t rows = q_.size() / kDim;
    const int64_t key = shape_.keys - 3;
    std::vector<Expected> dk(kDim), dv(kDim);
    for (const int64_t row : {spots(rows - 3).back(), rows - 3, rows - 2, rows - 1}) {
      const std::vector<double> weights = softmax(row);
      const std::vector<Expected> dscores = score_gradients(row, weights);
      for (const int64_t d : spots(kDim)) {
        Expected dq;
        for (int64_t j = 0; j < std::ssize(dscores); ++j)
          add_product(dq, dscores[j], k_[start_of(row, j) + d]);
        dq.compare(dq_, row * kDim + d);
      }
      for (int64_t d = 0; row >= rows - 3 && d < kDim; ++d) {
        add_product(dk[d], dscores[key], q_[row * kDim + d]);
        dv[d].add(weights[key] * dout_[row * kDim + d]);
      }
    }
    for (const int64_t d : spots(kDim)) {
      dk[d].compare(dk_, start_of(rows - 1, key) + d);
      dv[d].compare(dv_, start_of(rows - 1, key) + d);
    }
  }

 private:
  static void add_product(Expected& sum, const Expected& term, double factor) {
    sum.add(term.sum() * factor, term.scale() * factor);
  }

  std::vector<Expected> score_gradients(int64_t row, const std::vector<double>& weights) const {
    std::vector<Expected> gradients(weights.size());
    double mean = 0;
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      const Expected dweight = dot(dout_, row, v_, key);
      mean += weights[key] * dweight.sum();
      add_product(gradients[key], dweight, weights[key] / std::sqrt(kDim));
    }
    for (int64_t key = 0; key < std::ssize(weights); ++key)
      gradients[key].add(-mean * weights[key] / std::sqrt(kDim));
    return gradients;
  }

  Array lse_, dout_, dq_, dk_, dv_;
};

template <class Kind>
auto maker(const Target& target, Type type, Shape shape) {
  return [&target, type, shape] { return std::make_unique<Kind>(target, type, shape); };
}

Shape prefill(const Target& target, int64_t heads, int64_t tokens) {
  if (target.small) return {1, 1, tokens / 128, tokens / 128};
  return {heads, heads, tokens, tokens};
}

// The standard shape in each type, then the usual length against ten times as much, on fewer heads.
template <class Kind>
void add_causal(Cases& cases, const Target& target, const std::string& family, double ratio) {
  for (const Type& type : {kF32, kF16, kBf16}) {
    const std::string name = family + "/" + type.name;
    const bool has_zentorch = family == "prefill" && name != "prefill/f16";
    cases.push_back({.name = name,
                     .make = maker<Kind>(target, type, prefill(target, 8, 2048)),
                     .rivals = {{has_zentorch ? "PyTorch|zentorch" : "PyTorch", ratio,
                                 family == "backward" && type.bytes() == 2}},
                     .quick = name == "prefill/f32",
                     .limit = arithmetic_limit(type)});
  }
  cases.back().rivals.push_back({family + "/f32"});
  const std::string usual = "length/" + family + "/2048";
  for (const int64_t tokens : {2048, 20480}) {
    cases.push_back({.name = "length/" + family + "/" + std::to_string(tokens),
                     .make = maker<Kind>(target, kBf16, prefill(target, 2, tokens)),
                     .limit = "limit/fma/bf16",
                     .shows_workspace = true});
  }
  cases.back().rivals = {{usual, 0.95}};
  cases.back().is_slow = true;
}

void add_decode(Cases& cases, const Target& target) {
  const Shape dense = target.small ? Shape{4, 1, 1, 64} : Shape{32, 8, 1, 8192};
  Shape paged = dense;
  paged.page_size = 16;
  for (const Type& type : {kF32, kF16, kBf16}) {
    const std::string name = type.name;
    cases.push_back(
        {.name = "decode/dense/" + name,
         .make = maker<Forward>(target, type, dense),
         .metric = Metric::kBytes,
         .rivals = {{text("PyTorch|PyTorch folded|ggml{}", name == "f16" ? "" : "|zentorch folded"),
                     1}},
         .quick = name == "bf16",
         .limit = "limit/read"});
    cases.push_back({.name = "decode/paged/" + name,
                     .make = maker<Forward>(target, type, paged),
                     .metric = Metric::kBytes,
                     .rivals = {{"decode/dense/" + name, 0.9}},
                     .limit = "limit/read"});
  }
}

void add_other_caches(Cases& cases, const Target& target) {
  // Converting FP8 pays only where memory is the limit, as it is sooner with one head for each
  // cache.
  for (const int64_t group : {4, 1}) {
    const std::string name = group > 1 ? "decode/uncached/" : "decode/ungrouped/";
    Shape shape{8 * group, 8, 1, uncached_bytes(target) / (2 * 8 * kDim)};
    cases.push_back({.name = name + "bf16",
                     .make = maker<Forward>(target, kBf16, shape),
                     .metric = Metric::kTime});
    shape.has_fp8_cache = true;
    cases.push_back({.name = name + "fp8",
                     .make = maker<Forward>(target, kBf16, shape),
                     .metric = Metric::kTime,
                     .rivals = {{name + "bf16", group > 1 ? 1.4 : 0}}});
  }
  const int64_t page = target.small ? 49 : 1568;
  cases.push_back(
      {.name = "decode/head256/bf16",
       .make = maker<Forward>(target, kBf16, {8, 2, 1, page * (target.small ? 2 : 32), page, 256}),
       .metric = Metric::kBytes,
       .limit = "limit/read"});
  cases.push_back(
      {.name = "decode/latent/bf16",
       .make = maker<Forward>(target, kBf16, {16, 1, 1, target.small ? 64 : 16384, 0, 576, 512}),
       .limit = "limit/fma/bf16"});
}

// Each as a mask, against the option that means the same.
void add_masks(Cases& cases, const Target& target) {
  const auto add = [&](const std::string& name, Shape shape, std::string option, double least) {
    if (option.empty()) {
      option = "masks/" + name + "/lengths";
      cases.push_back({.name = option, .make = maker<Forward>(target, kBf16, shape)});
    }
    shape.told = Told::kByMask;
    cases.push_back({.name = "masks/" + name + "/mask",
                     .make = maker<Forward>(target, kBf16, shape),
                     .rivals = {{option, least}}});
  };
  Shape shape = prefill(target, 8, 2048);
  add("causal", shape, "prefill/bf16", 0.85);
  shape.visible = shape.keys / 8;
  add("documents", shape, "", 0.6);
  shape = target.small ? Shape{4, 1, 1, 64} : Shape{32, 8, 1, 4096};
  shape.visible = shape.keys / 32;
  add("decode", shape, "", 0.5);
}

}  // namespace

void add_attention(Cases& cases, const Target& target) {
  add_causal<Forward>(cases, target, "prefill", 1.25);
  add_causal<Backward>(cases, target, "backward", 1.1);
  add_decode(cases, target);
  add_other_caches(cases, target);
  add_masks(cases, target);
}

}  // namespace rocd::bench
