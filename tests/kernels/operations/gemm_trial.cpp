#include "kernels/operations/gemm_trial.hpp"

#include <algorithm>
#include <cmath>

#include "support/text.hpp"

namespace rocd::suite {
namespace {

Shape matrices(Shape batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

class GemmTrial : public Trial {
 public:
  GemmTrial(const GemmSpec& spec, uint64_t seed) : Trial(seed), s_(spec) {
    const auto unless_zero = [&](double factor) {
      return [this, factor](int64_t) { return factor == 0 ? NAN : random_.value(); };
    };
    a_ = input("a", s_.type, matrices(s_.batch_a.value_or(s_.batch), s_.m, s_.k), s_.layout_a,
               unless_zero(s_.alpha));
    b_ = input("b", s_.type, matrices(s_.batch_b.value_or(s_.batch), s_.k, s_.n), s_.layout_b,
               unless_zero(s_.alpha));
    const Shape shape = matrices(s_.batch, s_.m, s_.n);
    out_ = output("out", result_type(), shape, s_.layout_out);
    if (s_.c == Addend::separate) {
      c_ = input("c", result_type(), s_.shape_c.value_or(shape), s_.layout_out,
                 unless_zero(s_.beta));
    } else if (s_.c == Addend::out_itself) {
      c_ = out_;
      c_->fill(unless_zero(s_.beta));
    }
    options_ = impl::text("alpha {}, beta {}{}", s_.alpha, s_.beta, c_ == out_ ? ", c is out" : "");
  }

  [[nodiscard]] Operation operation() const override {
    return Gemm{tensor_of(a_), tensor_of(b_), tensor_of(c_), tensor_of(out_), s_.alpha, s_.beta};
  }

  void work_out_results() override {
    const double typical =
        std::abs(s_.alpha) * std::sqrt(static_cast<double>(s_.k)) + std::abs(s_.beta);
    out_->expected = within_earned_bound(compute(Type::f64), compute(result_type()),
                                         {result_type(), s_.k, typical});
  }

 private:
  [[nodiscard]] Type result_type() const { return s_.result_type.value_or(s_.type); }

  [[nodiscard]] std::vector<double> compute(Type arithmetic) const {
    std::vector<double> result;
    std::array<int64_t, 2> batch{1, 1};
    std::ranges::copy_backward(s_.batch, batch.end());
    reference::gemm({batch, s_.m, s_.n, s_.k, s_.alpha, s_.beta, a_->view(4), b_->view(4),
                     view_of(c_, 4), out_->view(4, result)},
                    arithmetic);
    return result;
  }

  GemmSpec s_;
  Operand *a_{}, *b_{}, *c_{}, *out_{};
};

}  // namespace

std::unique_ptr<Trial> make_trial(const GemmSpec& spec, uint64_t seed) {
  return std::make_unique<GemmTrial>(spec, seed);
}

}  // namespace rocd::suite
