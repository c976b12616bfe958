#include "base/signature.h"

#include <absl/strings/escaping.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <array>

#include "base/bytes.h"
#include "base/error.h"

namespace meltrun {

std::string Signature(std::string_view key, std::string_view text) {
  std::array<unsigned char, 32> digest{};
  Invariant(HMAC(EVP_sha256(), key.begin(), static_cast<int>(key.size()), Unsigned(text), text.size(), digest.data(),
                 nullptr) != nullptr);
  return absl::BytesToHexString(BytesOf<unsigned char>(digest));
}

bool IsSameSecret(std::string_view guess, std::string_view secret) {
  return guess.size() == secret.size() && CRYPTO_memcmp(guess.data(), secret.data(), secret.size()) == 0;
}

}  // namespace meltrun
