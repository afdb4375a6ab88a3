#include "provision/sha256.hpp"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "provision/console.hpp"
#include "provision/disk.hpp"

namespace rocd::impl::provision {
namespace {

constexpr std::size_t kBytes = 32;

void require(bool succeeded) {
  if (!succeeded) give_up("OpenSSL cannot compute SHA-256");
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  // A copy that is linked in would look for its settings at a path of the build machine's.
  if (ROCD_HAS_OWN_OPENSSL) require(OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr) == 1);
  require(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

void Sha256::add(std::string_view bytes) {
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Sha256::finish() {
  unsigned char digest[kBytes];
  require(EVP_DigestFinal_ex(context_.get(), digest, nullptr) == 1);
  std::string digits;
  for (const unsigned byte : digest) digits += text("{:02x}", byte);
  return digits;
}

std::string sha256_of(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.finish();
}

std::string sha256_of_file(const std::string& path) {
  Sha256 hash;
  File(path, O_RDONLY).read_in_pieces([&](std::string_view piece) { hash.add(piece); });
  return hash.finish();
}

std::string parse_sha256(std::string_view typed, std::string_view what) {
  constexpr std::string_view kLabel = "sha256:";
  std::string digits = lower_case(trim(typed));
  if (digits.starts_with(kLabel)) digits.erase(0, kLabel.size());
  if (digits.size() != 2 * kBytes || digits.find_first_not_of("0123456789abcdef") != digits.npos) {
    reject("{} is \"{}\"; a SHA-256 is 64 hexadecimal digits", what, typed);
  }
  return digits;
}

}  // namespace rocd::impl::provision
