// A case file, or a recorded problem, turned into a call of the library.
#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "cli/cases/case_fields.hpp"
#include "cli/cases/safetensors.hpp"
#include "cli/failure.hpp"

namespace rocd::cli {

struct Expectation {
  StoredTensor values;
  double atol = 0;
};

struct Operand {
  std::string name;
  bool is_output = false;
  StoredTensor stored;  ///< As in a file. An output has no bytes.
  int64_t bytes = 0;
  std::optional<Expectation> expected;
  Shape shape, strides;  ///< As the library sees it.
  rocd_tensor tensor{};  ///< Its `data` is null until the call is run.
};

/// Which two stored dimensions trade places on the way to the library, counting from the last.
struct Transposition {
  int first = 0, second = 0;
};

/// Points into the file's bytes and into itself, so it stays where it was made.
class Call {
 public:
  /// Throws a Failure if the case is malformed. What the library can check is left to it.
  Call(std::string_view file, rocd_device device);
  /// From a recorded problem, whose operands all count as inputs and have no stored bytes.
  Call(JsonView record, rocd_device device);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const rocd_tensor* input(const std::string& name, const StoredTensor& stored,
                           Transposition swap = {});
  const rocd_tensor* optional_input(CaseFields& fields, const std::string& name);
  const rocd_tensor* output(const std::string& name, const ElementType& type,
                            const Shape& stored_shape, Transposition swap = {});

  const char* op_name = "";
  rocd_op op = 0;
  const void* args = nullptr;  ///< The struct below that `op` takes.
  std::deque<Operand> operands;
  std::deque<std::string> converted;  ///< The bytes of operands that are not the file's.
  bool is_recorded = false;

  rocd_attention_args attention{sizeof attention};
  rocd_attention_backward_args backward{sizeof backward};
  rocd_dropout dropout{sizeof dropout};
  rocd_gemm_args gemm{sizeof gemm};
  rocd_quantized quantized{sizeof quantized};
  rocd_quantize_4bit_args quantize{sizeof quantize};
  rocd_dequantize_4bit_args dequantize{sizeof dequantize};
  rocd_matmul_4bit_args matmul{sizeof matmul};

 private:
  Operand& add(const std::string& name, const StoredTensor& stored, Transposition swap);

  rocd_device device_;
};

// Each fills in one operation's struct, and returns it.
const void* read_attention_forward(CaseFields& fields, Call& call);
const void* read_attention_backward(CaseFields& fields, Call& call);
const void* read_gemm(CaseFields& fields, Call& call);
const void* read_quantize_4bit(CaseFields& fields, Call& call);
const void* read_dequantize_4bit(CaseFields& fields, Call& call);
const void* read_matmul_4bit(CaseFields& fields, Call& call);

}  // namespace rocd::cli
