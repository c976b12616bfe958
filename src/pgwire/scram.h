#pragma once

#include <optional>
#include <string>
#include <vector>

namespace meltrun::pgwire {

// The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), by which a client proves that it has a password without
// sending it.
class Scram {
 public:
  // The keys of some passwords, which are slow to derive. They share a salt, as the server must name that before it
  // knows which password the client has.
  struct Verifiers {
    explicit Verifiers(const std::vector<std::string>& passwords);

    std::string salt;
    std::vector<std::string> salted_passwords;
  };
  // The end of an exchange that has succeeded.
  struct Success {
    size_t password = 0;  // The index of the password that the client has.
    std::string last_message;
  };

  // `certificate_hash` ties the exchange to a TLS connection. It is empty without one.
  Scram(const Verifiers& verifiers, std::string certificate_hash)
      : verifiers_(verifiers), certificate_hash_(std::move(certificate_hash)) {}

  std::vector<std::string> Mechanisms() const;
  // Challenge answers the client's first message, and Verify its second. Verify returns nothing for a wrong password.
  // Both throw an SqlError for a malformed message.
  std::string Challenge(std::string_view mechanism, std::string_view first_message);
  std::optional<Success> Verify(std::string_view last_message) const;

 private:
  const Verifiers& verifiers_;
  const std::string certificate_hash_;
  std::string transcript_;      // The first two messages.
  std::string expected_start_;  // Of the client's second message: the channel binding and the nonce.
};

}  // namespace meltrun::pgwire
