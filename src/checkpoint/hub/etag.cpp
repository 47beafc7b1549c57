#include "checkpoint/hub/etag.hpp"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "checkpoint/hub/hub_id.hpp"

namespace lockstep {

bool has_etag(const MappedFile& file, std::string_view etag) {
  const bool of_git = etag.size() == 40;
  if (!is_lower_hexadecimal(etag) || (!of_git && etag.size() != 64)) return true;
  const auto require = [](int result) {
    if (result != 1) fail("OpenSSL cannot hash a downloaded file");
  };
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(hash ? EVP_DigestInit(hash.get(), of_git ? EVP_sha1() : EVP_sha256()) : 0);
  if (of_git) {
    const std::string header = fmt::format("blob {}", file.bytes().size());
    require(EVP_DigestUpdate(hash.get(), header.c_str(), header.size() + 1));
  }
  file.for_each_block(file.bytes(), [&](std::span<const std::byte> block) {
    require(EVP_DigestUpdate(hash.get(), block.data(), block.size()));
  });
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  require(EVP_DigestFinal(hash.get(), digest.data(), &length));
  return etag == fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + length, ""));
}

}  // namespace lockstep
