// Prints what a program finds from where it is installed: tests copy it into made-up prefixes.
#include <cstdio>

#include "loader/loader.hpp"
#include "loader/process.hpp"

int main() {
  using namespace rocd::impl;
  const Settings settings = read_settings({});
  const Log log(ROCD_LOG_OFF);
  std::puts(own_directories().front().c_str());
  const Wanted wanted{[](std::string_view name) { return name == "libleaf.so"; }};
  for (const FoundFile& file : Loader(settings, log).find(wanted)) std::puts(file.path.c_str());
}
