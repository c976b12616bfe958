#include "pgwire/scram.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <re2/re2.h>

#include "base/bytes.h"
#include "base/random.h"
#include "base/signature.h"
#include "base/text.h"
#include "pgwire/sql_error.h"

namespace meltrun::pgwire {
namespace {

constexpr int kIterations = 4'096;
constexpr const char* kPlainMechanism = "SCRAM-SHA-256";
constexpr const char* kBoundMechanism = "SCRAM-SHA-256-PLUS";

std::string Hmac(std::string_view key, std::string_view text) { return ParseHex(Signature(key, text)).value_or(""); }

std::string Sha256(std::string_view bytes) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  SHA256(Unsigned(bytes), bytes.size(), reinterpret_cast<unsigned char*>(hash.data()));
  return hash;
}

[[noreturn]] void FailMalformedScram() { throw SqlError(state::kProtocolViolation, "malformed SCRAM message"); }

}  // namespace

Scram::Verifiers::Verifiers(const std::vector<std::string>& passwords) : salt(RandomBytes(16)) {
  for (const std::string& password : passwords) {
    std::string& salted = salted_passwords.emplace_back(SHA256_DIGEST_LENGTH, '\0');
    Invariant(PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()), Unsigned(salt),
                                static_cast<int>(salt.size()), kIterations, EVP_sha256(), SHA256_DIGEST_LENGTH,
                                reinterpret_cast<unsigned char*>(salted.data())) == 1);
  }
}

std::vector<std::string> Scram::Mechanisms() const {
  if (certificate_hash_.empty()) return {kPlainMechanism};
  return {kBoundMechanism, kPlainMechanism};
}

std::string Scram::Challenge(std::string_view mechanism, std::string_view first_message) {
  static const RE2 kForm("((n|y|p=tls-server-end-point),,)(n=[^,]*,r=([!-+\\--~]+)(?:,.*)?)");
  std::string header;
  std::string binding;
  std::string bare;
  std::string nonce;
  if (!std::ranges::contains(Mechanisms(), mechanism) ||
      !RE2::FullMatch(first_message, kForm, &header, &binding, &bare, &nonce))
    FailMalformedScram();
  const bool is_bound = binding.starts_with('p');
  // "y" says that the client would have bound the channel had it been offered, so the offer was removed on its way.
  if (is_bound != (mechanism == kBoundMechanism) || (binding == "y" && !certificate_hash_.empty()))
    throw SqlError(state::kInvalidAuthorization, "SCRAM channel binding negotiation error");
  nonce += absl::Base64Escape(RandomBytes(18));
  std::string challenge = fmt::format("r={},s={},i={}", nonce, absl::Base64Escape(verifiers_.salt), kIterations);
  transcript_ = bare + "," + challenge;
  expected_start_ = fmt::format("c={},r={},", absl::Base64Escape(header + (is_bound ? certificate_hash_ : "")), nonce);
  return challenge;
}

std::optional<Scram::Success> Scram::Verify(std::string_view last_message) const {
  const size_t proof_start = last_message.rfind(",p=");
  if (!last_message.starts_with(expected_start_) || proof_start == std::string_view::npos) FailMalformedScram();
  const std::string proof = ParseBase64(last_message.substr(proof_start + 3)).value_or("");
  const std::string signed_text = fmt::format("{},{}", transcript_, last_message.substr(0, proof_start));
  for (size_t i = 0; i < verifiers_.salted_passwords.size(); ++i) {
    const std::string& salted = verifiers_.salted_passwords[i];
    const std::string client_key = Hmac(salted, "Client Key");
    std::string expected = Hmac(Sha256(client_key), signed_text);
    std::ranges::transform(expected, client_key, expected.begin(), std::bit_xor<>());
    if (IsSameSecret(proof, expected))
      return Success{i, "v=" + absl::Base64Escape(Hmac(Hmac(salted, "Server Key"), signed_text))};
  }
  return std::nullopt;
}

}  // namespace meltrun::pgwire
