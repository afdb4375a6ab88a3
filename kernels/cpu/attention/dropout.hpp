// The mask of common/dropout.hpp, a vector at a time.
#pragma once

#include "common/dropout.hpp"
#include "cpu/attention/head.hpp"

namespace rocd::impl::cpu {

// Each lane holds a row of a Head.
class DropoutLanes {
 public:
  // Lanes beyond `rows` repeat the last, so a single row fills them all.
  DropoutLanes(const Head& head, Span rows)
      : threshold_(dropout::threshold(head.problem().dropout)) {
    const rocd_attention_problem& p = head.problem();
    const dropout::Wide call = dropout::call_key(p);
    dropout::Word of_row = 0;
    dropout::HeadMask mask{};
    for (int lane = 0; lane < kLanes; ++lane) {
      if (const int64_t row = rows.begin + lane; row < rows.end) {
        mask = dropout::head_mask(call, head.sequence() * p.heads_q + head.query_head(row));
        of_row = mask.of_row(static_cast<dropout::Word>(head.query(row)));
      }
      of_rows_[lane] = of_row;
      key_salts_[lane] = mask.key_salt;
    }
  }

  // `values`, with zero in each lane whose row drops that lane's key.
  Floats apply(Words keys, Floats values) const {
    // HeadMask::of_key, for lanes that may belong to different heads.
    const Words of_keys = dropout::mix(keys + key_salts_);
    return dropout::draw(of_rows_, of_keys) < threshold_ ? Floats{} : values;
  }
  Floats apply(int64_t key, Floats values) const {
    return apply(splat(static_cast<dropout::Word>(key)), values);
  }

 private:
  Words of_rows_{}, key_salts_{};
  dropout::Word threshold_;
};

}  // namespace rocd::impl::cpu
