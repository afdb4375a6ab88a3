// What the tests use: the program's flags, and a way to try a call on every target.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <source_location>

#include "kernels/operations/target.hpp"

namespace rocd::suite {

inline constexpr std::initializer_list<Type> kTypes = {Type::f32, Type::f16, Type::bf16};

std::deque<Target>& targets();

/// The second with --small, else the first.
int64_t scaled(int64_t usual, int64_t small);

void verify_trial(Trial& trial, const std::source_location& where);

/// Without a seed, the data depend on the line, so a test behaves the same alone as among others.
template <class Spec>
void verify(const Spec& spec, std::optional<uint64_t> seed = std::nullopt,
            const std::source_location& where = std::source_location::current()) {
  verify_trial(*make_trial(spec, seed.value_or(where.line())), where);
}

std::vector<uint64_t> seeds();

/// `draw` makes a spec from (random, friendly). Every second one is friendly: aligned, and in the
/// layouts and sizes of real models, so that vendor libraries accept it.
template <class Spec>
void verify_draws(Spec (*draw)(Random&, bool),
                  const std::source_location& where = std::source_location::current()) {
  for (const uint64_t seed : seeds()) {
    Random random(~seed);
    verify(draw(random, seed % 2 == 0), seed, where);
  }
}

/// Halves sizes, picked at random, until their product times `factor` fits the scale of the run.
void shrink_to_budget(Random& random, std::initializer_list<int64_t*> sizes, int64_t factor);

}  // namespace rocd::suite
