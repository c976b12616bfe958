#include "decode/stencil.h"

#include <absl/strings/ascii.h>

#include <bit>
#include <cstring>
#include <ranges>

#include "decode/members.h"

namespace meltrun::ingest {
namespace {

constexpr unsigned kLanes = 16;
// Sixteen bytes that are compared at once.
using Lanes = signed char __attribute__((vector_size(kLanes)));

Lanes LanesAt(const char* bytes) {
  Lanes lanes;
  std::memcpy(&lanes, bytes, sizeof lanes);
  return lanes;
}

// The index of the first true lane in the result of a comparison, or kLanes if there is none.
unsigned FirstTrue(Lanes found) {
#ifdef __SSE2__
  using Chars = char __attribute__((vector_size(kLanes)));
  return std::countr_zero(static_cast<unsigned>(__builtin_ia32_pmovmskb128(std::bit_cast<Chars>(found))) |
                          1U << kLanes);
#else
  const auto [low, high] = std::bit_cast<std::array<uint64_t, 2> >(found);
  return (low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(high)) / 8;
#endif
}

// Whether the text from `at` to `end` starts with `expected`. Both must be padded.
[[gnu::always_inline]] inline bool HasAt(const char* at, const char* end, std::string_view expected) {
  if (end - at < std::ssize(expected)) return false;
  for (size_t done = 0;; done += kLanes) {
    const unsigned same = FirstTrue(LanesAt(at + done) != LanesAt(expected.data() + done));
    if (done + same >= expected.size()) return true;
    if (same < kLanes) return false;
  }
}

// The Skip and Scan functions return the end of the token that they read. That is past `end` if the record is cut off
// or malformed there.

[[gnu::always_inline]] inline const char* SkipDigits(const char* at, const char* end) {
  while (true) {
    const Lanes lanes = LanesAt(at);
    const unsigned digits = FirstTrue((lanes < '0') | (lanes > '9'));
    at += digits;
    if (digits < kLanes || at > end) return at;
  }
}

[[gnu::always_inline]] inline const char* ScanString(const char* start, const char* end, Scalar& found) {
  found.kind = Scalar::Kind::kString;
  bool is_ascii = true;
  for (const char* at = start + 1; at < end;) {
    const Lanes lanes = LanesAt(at);
    // As they are signed, bytes beyond ASCII count as less than a space.
    const unsigned plain = FirstTrue((lanes == '"') | (lanes == '\\') | (is_ascii ? lanes < ' ' : (lanes & -32) == 0));
    at += plain;
    if (plain == kLanes) continue;
    if (at >= end) break;
    if (*at == '"') [[likely]]
      return is_ascii || simdjson::validate_utf8(start, at - start) ? at + 1 : end + 1;
    if (*at == '\\') {
      found.kind = Scalar::Kind::kOther;
      at += at[1] == '"' || at[1] == '\\' ? 2 : 1;
    } else if (static_cast<uint8_t>(*at) < ' ') {
      break;
    } else {
      is_ascii = false;
    }
  }
  return end + 1;
}

[[gnu::always_inline]] inline const char* ScanUnsigned(const char* digits, const char* end, Scalar& found) {
  const char* at = SkipDigits(digits, end);
  if (at == digits || at >= end) return end + 1;
  found.kind = Scalar::Kind::kInteger;
  found.decimals = 0;
  bool is_odd = *digits == '0' && at - digits > 1;
  if (*at == '.') {
    const char* first = at + 1;
    at = SkipDigits(first, end);
    found.kind = Scalar::Kind::kFraction;
    found.decimals = at - first;
    is_odd |= at == first;
  }
  if (at < end && absl::ascii_tolower(*at) == 'e') [[unlikely]] {
    at = SkipDigits(at + (at[1] == '-' || at[1] == '+' ? 2 : 1), end);
    is_odd = true;
  }
  if (is_odd) found.kind = Scalar::Kind::kOther;
  return at;
}

[[gnu::always_inline]] inline const char* ScanScalar(const char* at, const char* end, Scalar& found) {
  if (*at == '"') return ScanString(at, end, found);
  if (absl::ascii_isdigit(*at)) return ScanUnsigned(at, end, found);
  if (*at == '-') return ScanUnsigned(at + 1, end, found);
  found.kind = *at == 'n' ? Scalar::Kind::kNull : Scalar::Kind::kBoolean;
  if (std::memcmp(at, "null", 4) == 0 || std::memcmp(at, "true", 4) == 0) return at + 4;
  return std::memcmp(at, "false", 5) == 0 ? at + 5 : end + 1;
}

}  // namespace

size_t Stencil::AddHole(simdjson::ondemand::value& scalar) {
  holes_.push_back({absl::StripTrailingAsciiWhitespace(scalar.raw_json_token())});
  return holes_.size() - 1;
}

void Stencil::AddHoles(simdjson::ondemand::value& value) {
  constexpr int kDepthMax = 64;
  if (value.current_depth() > kDepthMax) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  if (value.type() == simdjson::ondemand::json_type::object) {
    Members(value.get_object()).ForEach([&](std::string_view, simdjson::ondemand::value& member) { AddHoles(member); });
  } else if (value.type() == simdjson::ondemand::json_type::array) {
    for (simdjson::ondemand::value element : value.get_array()) AddHoles(element);
  } else {
    AddHole(value);
  }
}

std::vector<Stencil::Step> Stencil::StepsThrough(bool only_open) const {
  std::vector<Step> steps;
  const char* start = sample_.begin();
  for (size_t hole = 0; hole < holes_.size(); ++hole) {
    const auto& [in_sample, is_open] = holes_[hole];
    if (is_open || !only_open) steps.push_back({{std::exchange(start, in_sample.end()), in_sample.begin()}, hole});
  }
  steps.push_back({{start, sample_.end()}});
  return steps;
}

bool Stencil::MatchSteps(std::span<const Step> steps, std::string_view record, std::span<Scalar> found) {
  const char* at = record.begin();
  const char* end = record.end();
  for (const auto& [text, hole] : steps.first(steps.size() - 1)) {
    if (!HasAt(at, end, text)) return false;
    const char* start = at + text.size();
    at = ScanScalar(start, end, found[hole]);
    found[hole].text = {start, at};
  }
  return end - at == std::ssize(steps.back().text) && HasAt(at, end, steps.back().text);
}

bool Stencil::Matches(std::string_view record) {
  if (!open_steps_.empty() && MatchSteps(open_steps_, record, found_)) return true;
  if (all_steps_.empty()) {
    all_steps_ = StepsThrough(/*only_open=*/false);
    found_.resize(holes_.size());
    attempt_.resize(holes_.size());
  }
  if (!MatchSteps(all_steps_, record, attempt_)) return false;
  found_.swap(attempt_);
  for (auto&& [hole, found] : std::views::zip(holes_, found_)) hole.is_open |= found.text != hole.in_sample;
  open_steps_ = StepsThrough(/*only_open=*/true);
  return true;
}

}  // namespace meltrun::ingest
