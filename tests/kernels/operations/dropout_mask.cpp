#include "kernels/operations/dropout_mask.hpp"

#include <numeric>

namespace rocd::suite {
namespace {

/// A head size that every provider has. One call shows this many keys.
constexpr int64_t kDim = 64;

/// Where the queries or keys of each sequence lie.
struct Side {
  Side(const Shape& given, int64_t batch, int64_t length, int64_t head_count, bool is_packed)
      : lengths(given.empty() ? Shape(batch, length) : given),
        heads(head_count),
        packed(is_packed) {
    std::partial_sum(lengths.begin(), lengths.end(), std::back_inserter(starts));
    shape = {packed ? 1 : batch, heads, packed ? starts.back() : length, kDim};
  }

  [[nodiscard]] int64_t count() const { return starts.back() * heads * kDim; }

  /// Calls `visit` with the sequence, head and row, and the index of the row's first element.
  void for_each_row(auto visit) const {
    for (int64_t sequence = 0; sequence < std::ssize(lengths); ++sequence) {
      for (int64_t head = 0; head < heads; ++head) {
        const int64_t first =
            packed ? head * shape[2] + starts[sequence] : (sequence * heads + head) * shape[2];
        for (int64_t row = 0; row < lengths[sequence]; ++row)
          visit(sequence, head, row, (first + row) * kDim);
      }
    }
  }

  Shape lengths, shape;
  std::vector<int32_t> starts{0};
  int64_t heads;
  bool packed;
};

}  // namespace

DropoutMask observe_mask(const AttentionSpec& spec, rocd_dropout& dropout, const Context& context,
                         rocd_device device, const CallOptions& options) {
  const bool packed = !spec.lengths_k.empty();
  const Side queries(spec.lengths_q, spec.batch, spec.seq_q, spec.heads_q, packed);
  const Side keys(spec.lengths_k, spec.batch, spec.seq_k, spec.heads_k, packed);
  DropoutMask mask{{}, spec.heads_q, longest_queries(spec), longest_keys(spec)};
  mask.kept.resize(spec.batch * mask.heads * mask.queries * mask.keys);

  const int64_t size = size_of(spec.type);
  std::deque<Buffer> buffers;
  const auto upload = [&](const auto& values) -> const Buffer& {
    const Buffer& buffer = buffers.emplace_back(context, device, values.size() * sizeof(values[0]));
    buffer.upload(values.data());
    return buffer;
  };
  Bytes out(queries.count() * size);
  const Bytes zeros(keys.count() * size);
  const Buffer& out_buffer = upload(out);
  const Buffer& v_buffer = upload(zeros);
  const rocd_dtype dtype = dtype_of(spec.type);
  Attention call{.q = upload(out).view(dtype, queries.shape),
                 .k = upload(zeros).view(dtype, keys.shape),
                 .v = v_buffer.view(dtype, keys.shape),
                 .out = out_buffer.view(dtype, queries.shape),
                 .dropout = &dropout};
  if (packed) {
    call.cu_seqlens_q = upload(queries.starts).view(i32, {spec.batch + 1});
    call.cu_seqlens_k = upload(keys.starts).view(i32, {spec.batch + 1});
    call.max_seqlen_q = mask.queries;
    call.max_seqlen_k = mask.keys;
  }

  for (int64_t first = 0; first == 0 || first < mask.keys; first += kDim) {
    Bytes v = zeros;
    keys.for_each_row([&](int64_t, int64_t, int64_t key, int64_t at) {
      if (key >= first && key < first + kDim) store(spec.type, &v[(at + key - first) * size], 1);
    });
    v_buffer.upload(v.data());
    context.run(call, options);
    out_buffer.download(out.data(), options.stream);
    queries.for_each_row([&](int64_t sequence, int64_t head, int64_t query, int64_t at) {
      for (int64_t key = first; key < std::min(first + kDim, keys.lengths[sequence]); ++key) {
        const double weight = load(spec.type, &out[(at + key - first) * size]);
        mask.view().set({sequence, head, query, key}, weight != 0 ? 1 : 0);
      }
    });
  }
  return mask;
}

}  // namespace rocd::suite
