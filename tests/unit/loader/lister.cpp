// Prints what a program finds from where it is installed: tests copy it into made-up prefixes.
// Given a library, it prints instead whether that loads.
#include <cstdio>

#include "loader/loader.hpp"
#include "loader/own_location.hpp"
#include "support/error.hpp"

int main(int argc, char** argv) try {
  using namespace rocd::impl;
  const Settings settings = read_settings({});
  const Log log(ROCD_LOG_OFF);
  Loader loader(settings, log);
  if (argc > 1) {
    loader.load(loader.inspect(argv[1]));
    std::puts("loaded");
    return 0;
  }
  std::puts(own_directories().front().c_str());
  const Wanted wanted{[](std::string_view name) { return name == "libleaf.so"; }};
  for (const FoundFile& file : loader.find(wanted)) std::puts(file.path.c_str());
} catch (const rocd::impl::Declined& declined) {
  std::puts(declined.reason().code.c_str());
}
