#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_mac_ctx_st;

namespace meltrun {

// The HMAC-SHA-256 of `text`, in lower-case hex. It shows that its maker knows `key`, and does not give the key away.
std::string Signature(std::string_view key, std::string_view text);

// Makes the same signatures for many texts, several times as fast. Not thread-safe.
class Signer {
 public:
  explicit Signer(std::string_view key);
  std::string Sign(std::string_view text);

 private:
  std::shared_ptr<evp_mac_ctx_st> context_;
};

// Compares a guess with a secret, in a time that does not tell how much of the guess is right.
bool IsSameSecret(std::string_view guess, std::string_view secret);

}  // namespace meltrun
