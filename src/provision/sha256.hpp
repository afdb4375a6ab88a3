#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace rocd::impl::provision {

/// Digests are 64 lower-case hexadecimal digits.
class Sha256 {
 public:
  Sha256();

  void add(std::string_view bytes);
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string sha256_of(std::string_view bytes);
std::string sha256_of_file(const std::string& path);

/// Takes either case, and the "sha256:" that package tools put in front. `what` names the value.
std::string parse_sha256(std::string_view typed, std::string_view what);

}  // namespace rocd::impl::provision
