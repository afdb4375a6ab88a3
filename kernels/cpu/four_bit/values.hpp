// The unpacked side of quantize and dequantize.
#pragma once

#include "cpu/core/matrix.hpp"
#include "cpu/core/team.hpp"

namespace rocd::impl::cpu {

// Values per item: the largest block, and still within the first-level cache as f32.
inline constexpr int64_t kConvertValues = 4096;

// Calls visit(row, offset in `values`, count) for each run of `values` along the last dimension.
template <class Visit>
void for_each_run(const rocd_convert_4bit_problem& problem, rocd_type type, Span values,
                  Visit visit) {
  const int64_t* shape = problem.shape;
  for (int64_t i = values.begin; i < values.end;) {
    const int64_t row = i / shape[3];
    const int64_t column = i % shape[3];
    const int64_t plane = row / shape[2];
    const int64_t count = std::min(shape[3] - column, values.end - i);
    visit(matrix_of(problem.values, type, plane / shape[1], plane % shape[1])
              .at(row % shape[2], column),
          i - values.begin, count);
    i += count;
  }
}

// Calls convert(scratch, values) for each kConvertValues. An item is many of those, so that each
// worker reads long streams.
template <class MakeScratch, class Convert>
void convert_in_parts(int64_t count, Team& team, MakeScratch make_scratch, Convert convert) {
  constexpr int64_t kParts = 32;
  constexpr double kCyclesPerValue = 8.0 / kLanes;
  const int64_t workers = team.workers_for(static_cast<double>(count) * kCyclesPerValue);
  team.run(ceil_div(count, kParts * kConvertValues), workers, make_scratch,
           [&](auto& scratch, int64_t item) {
             const Span values = Span{0, count}.part(item, kParts * kConvertValues);
             for (int64_t part = 0; part * kConvertValues < values.size(); ++part) {
               convert(scratch, values.part(part, kConvertValues));
             }
           });
}

}  // namespace rocd::impl::cpu
