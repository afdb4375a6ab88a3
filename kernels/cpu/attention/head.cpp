#include "cpu/attention/head.hpp"

#include "cpu/vector/vector.hpp"

namespace rocd::impl::cpu {
namespace {

int64_t integer_at(const rocd_vector& vector, int64_t index) {
  return static_cast<const int32_t*>(vector.data)[index * vector.stride];
}

Span rows_of_sequence(const rocd_vector& offsets, int64_t sequence, int64_t length) {
  if (!offsets.data) return {0, length};
  return {integer_at(offsets, sequence), integer_at(offsets, sequence + 1)};
}

Span window_of(const rocd_attention_problem& p, int64_t queries, int64_t keys) {
  const int64_t diagonal = p.bottom_right ? keys - queries : 0;
  // No window reaches further than this, and a longer one could overflow.
  const int64_t everything = keys + queries;
  const auto reach = [&](int64_t window) {
    return window == ROCD_WINDOW_OPEN ? everything : std::min(window, everything);
  };
  return {diagonal - reach(p.window_left), diagonal + reach(p.window_right) + 1};
}

Span clamped(Span span, int64_t length) {
  return {std::clamp<int64_t>(span.begin, 0, length), std::clamp<int64_t>(span.end, 0, length)};
}

}  // namespace

Head::Head(const rocd_attention_problem& problem, rocd_type type, int64_t index)
    : p_(problem),
      type_(type),
      sequence_(index / problem.heads_k),
      head_(index % problem.heads_k),
      group_(problem.heads_q / problem.heads_k),
      queries_(rows_of_sequence(problem.cu_seqlens_q, sequence_, problem.seq_q)),
      keys_(rows_of_sequence(
          problem.cu_seqlens_k, sequence_,
          problem.seqlens_k.data ? integer_at(problem.seqlens_k, sequence_) : problem.seq_k)),
      window_(window_of(problem, queries_.size(), keys_.size())) {}

Span Head::keys_seen_by(int64_t row) const {
  return clamped({query(row) + window_.begin, query(row) + window_.end}, keys());
}

Span Head::rows_that_see_any(Span keys) const {
  return clamped({(keys.begin - window_.end + 1) * group_, (keys.end - window_.begin) * group_},
                 rows());
}

Matrix Head::row_of(const rocd_view& view, rocd_type type, int64_t row) const {
  return matrix_of(view, type, sequence_, query_head(row)).at(queries_.begin + query(row), 0);
}

void Head::load_queries(Span rows, float factor, Buffer<float> to) const {
  for (int64_t r = 0; r < rows.size(); ++r) {
    load_row(row_of(p_.q, rows.begin + r), p_.dim, to.row(r));
    // Not scale_row: the padding must stay zero whatever the scale.
    for (int64_t d = 0, end = factor == 1 ? 0 : p_.dim; d < end; ++d) to.row(r)[d] *= factor;
  }
}

void Head::load_addends(Span rows, const Sight& sight, Buffer<float> to) const {
  const int64_t count = sight.keys.size();
  int64_t row = rows.begin;
  for_each_row(rows, sight.keys.begin, [&](auto offset_in) {
    float* const addends = to.row(row - rows.begin);
    if (p_.bias.data && !sight.is_plain) {
      load_row(matrix_of(p_.bias, p_.bias_type).offset(offset_in(p_.bias)), count, addends);
    } else {
      clear_block<float>({addends, 0}, 1, count);
    }
    if (const rocd_view& slopes = p_.alibi_slopes; slopes.data) {
      const float slope = static_cast<const float*>(
          slopes.data)[sequence_ * slopes.stride[0] + query_head(row) * slopes.stride[1]];
      const int64_t diagonal = query(row) + (p_.bottom_right ? keys() - queries_.size() : 0);
      const auto first = static_cast<float>(sight.keys.begin - diagonal);
      for (int32_t j = 0; j < count; j += kLanes) {
        const Floats distance = abs(first + __builtin_convertvector(lane_numbers() + j, Floats));
        store(load(addends + j) - slope * distance, addends + j);
      }
    }
    if (p_.mask.data && !sight.is_plain) {
      const uint8_t* __restrict mask =
          static_cast<const uint8_t*>(p_.mask.data) + offset_in(p_.mask);
      for (int64_t j = 0, stride = p_.mask.stride[3]; j < count; ++j) {
        const float addend = addends[j];
        addends[j] = mask[j * stride] != 0 ? addend : kMasked;
      }
    }
    ++row;
    return true;
  });
}

float Head::sink(int64_t row) const {
  if (!p_.sinks.data) return kMasked;
  return static_cast<const float*>(p_.sinks.data)[query_head(row) * p_.sinks.stride];
}

void Head::finish(Span rows, const Partial& partial) const {
  for (int64_t r = 0; r < rows.size(); ++r) {
    const int64_t row = rows.begin + r;
    float largest = partial.largest[r];
    float sum = partial.sum[r];
    const float weight = p_.sinks.data ? add_logit(sink(row), largest, sum) : 1;
    if (partial.sum[r] == 0 && !std::isnan(sum)) {
      clear_block(partial.weighted.at(r, 0), 1, p_.dim_v);
    } else {
      scale_row(partial.weighted.row(r), p_.dim_v, p_.v_scale * dropout_gain() * weight / sum);
    }
    store_row(partial.weighted.row(r), p_.dim_v, row_of(p_.out, row));
    if (p_.lse.data) lse(row) = sum == 0 ? kMasked : largest + std::log(sum);
  }
}

}  // namespace rocd::impl::cpu
