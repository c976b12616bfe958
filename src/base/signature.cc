#include "base/signature.h"

#include <absl/strings/escaping.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <array>

#include "base/bytes.h"
#include "base/error.h"

namespace meltrun {

std::string Signature(std::string_view key, std::string_view text) { return Signer(key).Sign(text); }

Signer::Signer(std::string_view key) {
  static EVP_MAC* const kHmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
  context_.reset(EVP_MAC_CTX_new(kHmac), EVP_MAC_CTX_free);
  std::string digest = "SHA256";
  const std::array parameters = {OSSL_PARAM_construct_utf8_string("digest", digest.data(), 0),
                                 OSSL_PARAM_construct_end()};
  Invariant(EVP_MAC_init(context_.get(), Unsigned(key.empty() ? "" : key), key.size(), parameters.data()) == 1);
}

std::string Signer::Sign(std::string_view text) {
  std::array<unsigned char, 32> digest{};
  Invariant(EVP_MAC_init(context_.get(), nullptr, 0, nullptr) == 1 &&
            EVP_MAC_update(context_.get(), Unsigned(text), text.size()) == 1 &&
            EVP_MAC_final(context_.get(), digest.data(), nullptr, digest.size()) == 1);
  return absl::BytesToHexString(BytesOf<unsigned char>(digest));
}

bool IsSameSecret(std::string_view guess, std::string_view secret) {
  return guess.size() == secret.size() && CRYPTO_memcmp(guess.data(), secret.data(), secret.size()) == 0;
}

}  // namespace meltrun
