#pragma once

#include <string>
#include <string_view>

namespace meltrun {

// The HMAC-SHA-256 of `text`, in lower-case hex. It shows that its maker knows `key`, and does not give the key away.
std::string Signature(std::string_view key, std::string_view text);

// Compares a guess with a secret, in a time that does not tell how much of the guess is right.
bool IsSameSecret(std::string_view guess, std::string_view secret);

}  // namespace meltrun
