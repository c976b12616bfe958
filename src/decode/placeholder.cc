#include "decode/placeholder.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>
#include <charconv>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace meltrun::ingest {
namespace {

// The version 3 UUID of a name without a namespace, as Java's UUID.nameUUIDFromBytes makes it.
std::string NameUuid(std::string_view name) {
  std::array<uint8_t, 16> digest{};
  Invariant(EVP_Digest(name.data(), name.size(), digest.data(), nullptr, EVP_md5(), nullptr) == 1);
  digest[6] = (digest[6] & 0x0fU) | 0x30U;
  digest[8] = (digest[8] & 0x3fU) | 0x80U;
  return FormatUuid(std::string(digest.begin(), digest.end()));
}

}  // namespace

Placeholder::Placeholder(std::string_view configured) {
  const std::string bytes =
      configured.starts_with("hex:") ? ParseHex(configured.substr(4)).value_or("") : std::string(configured);
  if (bytes.empty()) throw Error::Usage("the placeholder must be some text, or hex: and pairs of hexadecimal digits");
  for (const char byte : bytes) codes_.push_back(static_cast<int8_t>(byte));
  const std::string quoted = JsonText(bytes);
  // Bytes come in one of Debezium's binary handling modes. A column that is declared as text takes an array whole.
  texts_ = {bytes, absl::Base64Escape(bytes), absl::BytesToHexString(bytes), NameUuid(bytes), "[" + quoted + "]"};
  if (AsUtf8(bytes) != bytes) texts_.push_back(AsUtf8(bytes));
  hstore_start_ = fmt::format("{{{}:", quoted);
  size_min_ = std::ranges::min(texts_, {}, &std::string::size).size();
}

std::shared_ptr<const Placeholder> Placeholder::Default() {
  static const auto kDefault = std::make_shared<const Placeholder>("__debezium_unavailable_value");
  return kDefault;
}

bool Placeholder::IsJsonArray(const char* json) const {
  constexpr int kCodeLengthMax = 4;
  const auto skip_spaces = [&] {
    while (absl::ascii_isspace(*json)) ++json;
  };
  for (char separator = '['; const int64_t code : codes_) {
    if (*json++ != std::exchange(separator, ',')) return false;
    skip_spaces();
    int64_t number = 0;
    const auto [end, error] = std::from_chars(json, json + kCodeLengthMax, number);
    if (error != std::errc() || number != code) return false;
    json = end;
    if (json[0] == '.' && json[1] == '0') json += 2;
    skip_spaces();
  }
  return *json == ']';
}

}  // namespace meltrun::ingest
