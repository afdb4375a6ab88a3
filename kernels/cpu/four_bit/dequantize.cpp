#include "cpu/four_bit/values.hpp"
#include "cpu/four_bit/weights.hpp"
#include "cpu/operations.hpp"

namespace rocd::impl::cpu {

void dequantize_4bit(const rocd_convert_4bit_problem& problem, rocd_type type, Team& team) {
  const Weights weights(problem.weights);
  const auto make_scratch = [](Arena& arena) { return arena.take<float>(kConvertValues + kLanes); };
  convert_in_parts(problem.weights.count, team, make_scratch, [&](float* decoded, Span values) {
    weights.decode(values, decoded);
    for_each_run(problem, type, values, [&](const Matrix& run, int64_t offset, int64_t count) {
      store_row(decoded + offset, count, run);
    });
  });
}

}  // namespace rocd::impl::cpu
