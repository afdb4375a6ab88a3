// Any operation's call by the names of its tensors and options: the form that files have.
#pragma once

#include <deque>
#include <string_view>

#include "ops/call.hpp"
#include "ops/named_values.hpp"
#include "ops/operation.hpp"

namespace rocd::impl {

/// Dense and row-major. It does not own its bytes, which need not be aligned.
struct StoredTensor {
  const DataType* type = nullptr;
  Shape shape;
  std::string_view bytes;

  [[nodiscard]] int64_t count() const { return std::ssize(bytes) / type->bytes(); }
  [[nodiscard]] double at(int64_t i) const { return decode(&bytes[i * type->bytes()], *type); }
};

/// Rejects a shape whose size overflows, even if another dimension is 0, so strides cannot either.
int64_t byte_size(std::string_view name, const DataType& type, const Shape& shape);

struct TensorSpec {
  std::string name;
  bool is_output = false;
  StoredTensor stored;   ///< As in a file. It has bytes only if they came from one.
  Shape shape, strides;  ///< As the library sees it.
  int64_t bytes = 0;     ///< From the first element to the end of the last.
  rocd_tensor tensor{};  ///< Its `data` is null until the call is run.
};

/// The readers throw ROCD_INVALID_ARGUMENT. What the library can check is left to it.
class CallSpec {
 public:
  /// A tensor or an option, in whichever of the call's structs holds it.
  struct Slot {
    const Field& field;
    char* holder;
    bool is_output;
  };

  /// With no tensors yet, and none of the options read.
  CallSpec(rocd_op operation, rocd_device device, NamedValues given);
  /// With the options of a valid call, in `options` too, and no tensors.
  explicit CallSpec(const Call& call);
  CallSpec(CallSpec&&) noexcept = default;

  const rocd_op op;
  NamedValues options;
  std::deque<TensorSpec> tensors;
  std::vector<Slot> slots;
  std::deque<std::string> owned;  ///< Contents that no file holds as they are.

  /// The operation's struct, or that of one of its fields.
  [[nodiscard]] const void* args(const std::string& field = "") const {
    return structs_.at(field).data();
  }

  /// A shape as the library sees it, as a file stores it; or the other way round.
  Shape transposed(const Field& field, Shape shape);

  /// `shape` is as the library sees it. It is dense in the order in which it would be stored.
  TensorSpec& add(std::string_view name, const DataType& type, const Shape& shape);
  /// Makes a field the very tensor that another is.
  void alias(std::string_view name, std::string_view other);

  [[nodiscard]] const TensorSpec* find(std::string_view name) const;
  /// For one that the operation requires.
  const TensorSpec& operator[](std::string_view name) const { return *find(name); }

  /// Copies one from `options` into its struct.
  void read_option(std::string_view name);
  /// All that are there, or only those that a case file stores.
  void read_options(bool as_in_cases);

 private:
  char* add_struct(const char* name, const Struct& layout, Field::Role role, const void* from);
  [[nodiscard]] const Slot& slot(std::string_view name) const;

  rocd_device device_;
  std::map<std::string, std::vector<uint64_t>> structs_;
};

/// By metadata or first word.
rocd_op op_named(NamedValues& options, const std::string& key);

}  // namespace rocd::impl
