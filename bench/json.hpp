// Everything that reads or writes JSON, in one file because the parser is slow to compile.
#pragma once

#include "table.hpp"

namespace rocd::bench {

// A file that holds a provider.
struct Library {
  std::string provider, version, path;
};

// What the library reports of a machine.
struct Machine {
  std::string runtime_path, runtime_version;  // Of HIP. Empty without one.
  std::vector<std::string> providers;
};

Machine describe_machine(const Context& context);

// The files that served.
std::vector<Library> libraries_in(const Comparison& comparison);

// The CPU kernels for an instruction set, such as "x86-64-v3". Empty if this machine cannot run
// any.
std::string cpu_pack(const Context& context, const std::string& isa);

// `publishable` says that this is a whole, correct run of the standard shapes on a CPU.
std::string to_json(const Header& header, const Comparison& comparison,
                    const std::vector<Row>& rows, bool publishable);

}  // namespace rocd::bench
