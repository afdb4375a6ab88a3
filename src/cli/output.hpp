// Everything that the commands print passes through here, where control characters are escaped.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"
#include "support/json.hpp"

namespace rocd::cli {

using impl::fail;
using impl::join;
using impl::Json;
using impl::JsonView;
using impl::parse_json;
using impl::printable;
using impl::quote;
using impl::reject;
using impl::text;

/// Of the documents that the command line makes itself. The library's state their own.
inline constexpr int64_t kSchema = 1;

void print_line(std::string_view line = {});
void print_json(JsonView document);

using Row = std::vector<std::string>;
using Table = std::vector<Row>;

/// Rows of (operation, type, ...) that differ only in their type become one, which lists the types.
void add_or_merge(Table& rows, const Row& row);

/// Pads each column to its widest cell.
void print_table(const Table& rows, std::string_view indent);

/// One of the library's {code, message, fix} objects. Prints nothing for null.
void print_reason(JsonView reason, std::string_view indent, std::string_view label = {});

/// Joins those that are not empty.
std::string join_present(std::vector<std::string> pieces, std::string_view separator = ", ");

enum class Exit { fine = 0, failed = 1, bad_input = 2 };

struct Failure {
  Exit exit = Exit::failed;
  std::string message;
  const char* status = nullptr;  ///< The library's; null if the failure is the command line's own.
};

Failure failure_of(const std::exception& thrown);
Json failure_json(const Failure& failure);

/// To standard error, and as JSON to standard output if that was asked for.
Exit print_failure(const Failure& failure, bool as_json);

/// Throws if standard output could not be written.
void finish_output();

}  // namespace rocd::cli
