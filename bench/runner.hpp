// Runs cases under Google Benchmark, and keeps their times for the closing table.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdio>
#include <map>

#include "workload.hpp"

namespace rocd::bench {

class Runner {
 public:
  // Registers the cases.
  explicit Runner(Cases cases);

  void print_table(std::FILE* to) const;
  // Not being supported is no failure.
  bool any_failed() const { return any_failed_; }

 private:
  struct Result {
    std::string problem;  // Why there is no measurement.
    std::string served_by;
    double work = 0;  // Per iteration, in the case's metric.
    int64_t iterations = 0;
    std::vector<double> seconds;  // Per iteration, for each repetition.

    double median() const;
  };

  void run(const Case& test, benchmark::State& state);
  void make_current(const Case& test);
  void measure(const Case& test, benchmark::State& state);
  std::string comparison(const Case& test) const;

  Cases cases_;
  std::map<std::string, Result> results_;
  // Google Benchmark enters a case several times, so its operands are kept until the next starts.
  const Case* current_ = nullptr;
  std::unique_ptr<Workload> workload_;
  bool any_failed_ = false;
};

}  // namespace rocd::bench
