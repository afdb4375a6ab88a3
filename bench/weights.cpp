// Products with the formats of checkpoints, alone and over experts.
#include <random>

#include "operation.hpp"
#include "ops/weights/geometry.hpp"

namespace rocd::bench {
namespace {

struct Sizes {
  int64_t rows, side;
  int64_t matrices = 1;  // Each call takes the next.
  int64_t experts = 0, picks = 1;
};

// Some square matrices of one format, as stored and as imported.
class Checkpoints {
 public:
  Checkpoints(const Target& target, const impl::WeightFormat& format, const Sizes& sizes)
      : sizes_{format.id,
               sizes.experts,
               sizes.side,
               sizes.side,
               format.group == 0 ? 128 : 0,
               format.id == ROCD_WEIGHTS_FP8 ? 128 : 0},
        count_(sizes.matrices) {
    detail::CCall call({});
    const impl::CheckpointShapes shapes =
        impl::checkpoint_shapes(impl::read_geometry(*call.c(sizes_)));
    const auto make = [&](std::optional<Array>& array, const Type& type,
                          const impl::StoredShape& each) {
      std::vector<int64_t> shape = {count_, std::max<int64_t>(sizes.experts, 1)};
      shape.insert(shape.end(), each.sizes, each.sizes + each.rank);
      if (each.rank != 0) array.emplace(target, type, shape);
    };
    make(codes_, shapes.codes_type->bytes() == 1 ? kU8 : kI32, shapes.codes);
    make(scales_, format.id == ROCD_WEIGHTS_MXFP4 ? kU8 : kF16, shapes.scales);
    make(zeros_, kI32, shapes.zeros);
    keep_finite(format);
    for (int64_t index = 0; index < count_; ++index) {
      imported_.emplace_back(target.context, stored(index), CallOptions{.stream = target.stream});
    }
    target.context.synchronize(target.device, target.stream);
  }

  const Array& codes() const { return *codes_; }
  const std::optional<Array>& scales() const { return scales_; }
  const ImportedWeights& imported(int64_t call) const { return imported_[call % count_]; }

  Weights stored(int64_t index) const {
    const auto part = [&](const std::optional<Array>& array) {
      if (!array) return Tensor();
      const Dims& all = array->shape();
      const std::vector shape(all.data() + (sizes_.expert_count > 0 ? 1 : 2),
                              all.data() + all.size());
      return array->part(index * (array->size() / count_), shape);
    };
    Weights weights = sizes_;
    weights.codes = part(codes_);
    weights.scales = part(scales_);
    weights.zeros = part(zeros_);
    return weights;
  }

 private:
  // Random bytes, but for those that would make a scale huge or a weight NaN.
  void keep_finite(const impl::WeightFormat& format) {
    const std::span bytes(codes_->host<uint8_t>(), codes_->bytes());
    for (std::size_t at = format.scale_offset + 1; format.block != 0 && at < bytes.size();
         at += format.block_bytes) {
      bytes[at] = 0x20;
      if (format.scales == impl::ScaleKind::kF16AndMinimum) bytes[at + 2] = 0x20;
    }
    if (format.id == ROCD_WEIGHTS_FP8) {
      // Scaled to its block's largest, about one weight in 10,000 is subnormal.
      for (std::size_t at = 0; at < bytes.size(); ++at) {
        bytes[at] = at % 10007 == 0 ? 1 : (bytes[at] | 0x40) - ((bytes[at] & 0x3f) == 0x3f ? 1 : 0);
      }
    }
    codes_->upload();
    if (format.id != ROCD_WEIGHTS_MXFP4) return;
    for (uint8_t& power : std::span(scales_->host<uint8_t>(), scales_->bytes()))
      power = 120 + power % 4;
    scales_->upload();
  }

  Weights sizes_;
  int64_t count_;
  std::optional<Array> codes_, scales_, zeros_;
  std::vector<ImportedWeights> imported_;
};

class QuantizedProduct : public Operation {
 public:
  QuantizedProduct(const Target& target, const impl::WeightFormat& format, const Sizes& sizes)
      : Operation(target),
        target_(target),
        s_(sizes),
        weights_(target, format, sizes),
        x_(target, kBf16, {s_.rows, s_.side}),
        experts_(target, kI32, {kTurns, s_.rows, s_.picks}),
        out_(target, kBf16, s_.experts > 0 ? Dims{s_.rows, s_.picks, s_.side} : x_.shape()) {
    pick_experts();
    Job job{text("matmul:{}", +format.name), {&x_, &weights_.codes()}, {&out_}};
    if (weights_.scales()) job.inputs.push_back(&*weights_.scales());
    define(job, [this](int64_t call) {
      const Tensor picked = experts_.part(call % kTurns * s_.rows * s_.picks, {s_.rows, s_.picks});
      return MatmulQuantized{.x = x_.tensor(),
                             .weights = weights_.imported(call).weights(),
                             .experts = s_.experts > 0 ? picked : Tensor(),
                             .out = out_.tensor()};
    });
    flops = static_cast<double>(2 * out_.size() * s_.side);
    // Of the checkpoint, so that a roomier layout earns nothing.
    const auto stored = static_cast<double>(weights_.codes().bytes() +
                                            (weights_.scales() ? weights_.scales()->bytes() : 0));
    const auto share = s_.experts > 0 ? std::min(1.0, static_cast<double>(s_.rows * s_.picks) /
                                                          static_cast<double>(s_.experts))
                                      : 1;
    bytes = stored / static_cast<double>(s_.matrices) * share;
  }

  void check(std::string_view author) const override {
    const Array row(target_, kF32, {1, s_.side});
    for (const int64_t index : spots(out_.size())) {
      const int64_t pair = index / s_.side,
                    expert = s_.experts > 0 ? experts_.host<int32_t>()[pair] : 0;
      target_.context.run(rocd::Dequantize{weights_.imported(0).weights(), row.tensor(),
                                           expert * s_.side + index % s_.side});
      target_.context.synchronize(target_.device);
      row.download();
      Expected expected;
      for (int64_t k = 0; k < s_.side; ++k)
        expected.add(x_[pair / s_.picks * s_.side + k] * row[k]);
      expected.compare(out_, index,
                       author.starts_with("ggml") ? 2 : 1);  // ggml rounds x to 8 bits.
    }
  }

 private:
  static constexpr int64_t kTurns = 16;

  // Different ones for each row and call, as a router's would be.
  void pick_experts() {
    std::vector<int32_t> all(std::max(s_.experts, s_.picks));
    std::iota(all.begin(), all.end(), 0);
    // NOLINTNEXTLINE(bugprone-random-generator-seed): runs must be comparable.
    std::minstd_rand random(1);
    for (int64_t row = 0; row < kTurns * s_.rows; ++row) {
      std::ranges::shuffle(all, random);
      std::copy_n(all.begin(), s_.picks, experts_.host<int32_t>() + row * s_.picks);
    }
    experts_.upload();
  }

  const Target& target_;
  Sizes s_;
  Checkpoints weights_;
  Array x_, experts_, out_;
};

}  // namespace

void add_weights(Cases& cases, const Target& target) {
  const auto add = [&](const std::string& name, rocd_weight_format id, Sizes sizes,
                       std::vector<Rival> rivals) {
    const bool streams = sizes.rows == 1;
    cases.push_back({.name = name,
                     .make =
                         [&target, id, sizes] {
                           return std::make_unique<QuantizedProduct>(
                               target, impl::weight_format(id), sizes);
                         },
                     .metric = streams ? Metric::kBytes : Metric::kFlops,
                     .rivals = std::move(rivals),
                     .limit = !streams             ? "limit/fma/bf16"
                              : sizes.matrices > 1 ? "limit/read"
                                                   : ""});
  };
  const int64_t side = target.small ? 256 : 4096;
  for (const rocd_weight_format id : {ROCD_WEIGHTS_AWQ, ROCD_WEIGHTS_Q4_0, ROCD_WEIGHTS_Q4_K,
                                      ROCD_WEIGHTS_Q6_K, ROCD_WEIGHTS_MXFP4, ROCD_WEIGHTS_FP8}) {
    const std::string name = text("weights/{}/", +impl::weight_format(id).name);
    const auto with_ggml = [&](std::vector<Rival> rivals, double least = 0) {
      if (id != ROCD_WEIGHTS_AWQ && id != ROCD_WEIGHTS_FP8)
        rivals.push_back({"ggml|ggml unrepacked", least});
      return rivals;
    };
    const int64_t matrices = std::max<int64_t>(2, uncached_bytes(target) / (side * side / 2));
    add(name + "1", id, {1, side}, with_ggml({}));
    add(name + "uncached", id, {1, side, matrices}, with_ggml({{"limit/read", 0.85}}, 0.95));
    add(name + "8", id, {8, side}, with_ggml({{"nf4/matmul/8", 1}}));
    add(name + "32", id, {32, side}, with_ggml({{"nf4/matmul/32", 1}}));
    add(name + "512", id, {target.small ? 64 : 512, side}, {{"gemm/512rows/bf16", 0.85}});
  }
  const int64_t hidden = target.small ? 64 : 2880;
  add("experts/1", ROCD_WEIGHTS_MXFP4, {1, hidden, 1, 32, 4}, {{"limit/read"}});
  add("experts/256", ROCD_WEIGHTS_MXFP4, {target.small ? 32 : 256, hidden, 1, 32, 4},
      {{"gemm/512rows/bf16", 0.7}});
}

}  // namespace rocd::bench
