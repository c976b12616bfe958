#include "base/hll.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/bytes.h"
#include "base/error.h"

namespace meltrun {
namespace {

constexpr unsigned kAddressBits = 26;

// A sketch starts with these, and the mode decides what follows them.
struct Preamble {
  enum Mode : uint8_t { kList, kSet, kRegisters };
  static constexpr uint8_t kEmpty = 4, kCompact = 8, kMerged = 16;
  static constexpr uint8_t kByteRegisters = 8;

  uint8_t words = 0;  // Before the coupons or registers.
  uint8_t version = 1;
  uint8_t family = 7;
  uint8_t index_bits = 0;
  uint8_t table_bits = 0;
  uint8_t flags = 0;
  uint8_t list_size = 0;
  uint8_t mode = 0;  // With the width of the registers above it.
};

// MurmurHash3's x64 variant of 128 bits, with DataSketches' seed.
std::array<uint64_t, 2> Murmur128(std::string_view bytes) {
  constexpr std::array<uint64_t, 2> kFactors = {0x87c37b91114253d5, 0x4cf5ad432745937f};
  std::array<uint64_t, 2> hash = {9001, 9001};
  const auto stir = [&](int half, uint64_t word) {
    hash[half] ^= std::rotl(word * kFactors[half], 31 + 2 * half) * kFactors[1 - half];
  };
  const size_t size = bytes.size();
  for (; bytes.size() >= 16; bytes.remove_prefix(16)) {
    stir(0, LoadLittle<uint64_t>(bytes));
    hash[0] = (std::rotl(hash[0], 27) + hash[1]) * 5 + 0x52dce729;
    stir(1, LoadLittle<uint64_t>(bytes.substr(8)));
    hash[1] = (std::rotl(hash[1], 31) + hash[0]) * 5 + 0x38495ab5;
  }
  std::array<uint64_t, 2> tail{};
  bytes.copy(reinterpret_cast<char*>(tail.data()), bytes.size());
  for (const int half : {0, 1}) stir(half, tail[half]);
  const auto cross = [&] { hash[1] += hash[0] += hash[1]; };
  for (uint64_t& half : hash) half ^= size;
  cross();
  for (uint64_t& half : hash) {
    half = (half ^ half >> 33U) * 0xff51afd7ed558ccd;
    half = (half ^ half >> 33U) * 0xc4ceb9fe1a85ec53;
    half ^= half >> 33U;
  }
  cross();
  return hash;
}

}  // namespace

void Hll::Add(std::string_view bytes) {
  if (bytes.empty()) return;
  const auto [address, rest] = Murmur128(bytes);
  const uint32_t rank = std::min(std::countl_zero(rest), 62) + 1;
  AddCoupon(rank << kAddressBits | (address & ((1U << kAddressBits) - 1)));
}

void Hll::AddCoupon(uint32_t coupon) {
  if (!registers_.empty()) {
    uint8_t& rank = registers_[coupon & (registers_.size() - 1)];
    rank = std::max<uint8_t>(rank, coupon >> kAddressBits);
    return;
  }
  const auto place = std::ranges::lower_bound(coupons_, coupon);
  if (place == coupons_.end() || *place != coupon) coupons_.insert(place, coupon);
  // DataSketches' table of coupons has an eighth as many slots as there are registers, and fills three quarters.
  if (coupons_.size() > (3U << index_bits_) / 32) UseRegisters(index_bits_);
}

void Hll::UseRegisters(unsigned index_bits) {
  index_bits_ = index_bits;
  const std::vector<uint8_t> earlier = std::exchange(registers_, std::vector<uint8_t>(1U << index_bits));
  for (uint32_t index = 0; const uint32_t rank : earlier) AddCoupon(rank << kAddressBits | index++);
  for (const uint32_t coupon : std::exchange(coupons_, {})) AddCoupon(coupon);
}

void Hll::Merge(std::string_view sketch) {
  const auto require = [](bool holds) {
    if (!holds) throw Error("the value is not a DataSketches HLL_8 sketch");
  };
  require(sketch.size() >= sizeof(Preamble));
  const auto head = LoadLittle<Preamble>(sketch);
  require(head.version == Preamble().version && head.family == Preamble().family && head.index_bits >= 4 &&
          head.index_bits <= 21 && sketch.size() >= 4UL * head.words);
  if ((head.flags & Preamble::kEmpty) != 0) return;
  std::string_view body = sketch.substr(4UL * head.words);
  if ((head.mode & 3U) != Preamble::kRegisters) {
    for (; body.size() >= 4; body.remove_prefix(4)) {
      if (const auto coupon = LoadLittle<uint32_t>(body); coupon != 0) AddCoupon(coupon);
    }
    return require(body.empty());
  }
  require(head.mode == (Preamble::kRegisters | Preamble::kByteRegisters) && body.size() == 1U << head.index_bits);
  if (registers_.empty() || head.index_bits < index_bits_)
    UseRegisters(std::min<unsigned>(index_bits_, head.index_bits));
  for (uint32_t index = 0; index < body.size(); ++index)
    AddCoupon(uint32_t{Unsigned(body)[index]} << kAddressBits | index);
}

// By Ertl's estimator (arXiv:1702.01284), which needs no table of biases.
double Hll::Estimate() const {
  if (registers_.empty()) return static_cast<double>(coupons_.size());
  const auto count = static_cast<double>(registers_.size());
  double sum = 0;
  for (const uint8_t rank : registers_) sum += rank > 0 ? std::ldexp(1, -rank) : 0;
  double empty_share = static_cast<double>(std::ranges::count(registers_, 0)) / count;
  if (empty_share == 1) return 0;
  sum += count * empty_share;
  for (int step = 0; empty_share > 0; ++step) sum += count * std::ldexp(empty_share *= empty_share, step);
  return count * count / (2 * std::numbers::ln2 * sum);
}

std::string Hll::ToBytes() const {
  Preamble head{.index_bits = static_cast<uint8_t>(index_bits_), .flags = Preamble::kCompact};
  std::string body;
  if (!registers_.empty()) {
    head.mode = Preamble::kRegisters;
    head.flags |= Preamble::kMerged;  // So the running estimate, which comes first, is not used.
    std::array<double, 3> sums{};
    for (const uint8_t rank : registers_) sums[rank < 32 ? 1 : 2] += std::ldexp(1, -rank);
    body += BytesOf<double>(sums);
    AppendLittle<uint64_t>(body, std::ranges::count(registers_, 0));
  } else if (coupons_.size() >= 8) {
    head.mode = Preamble::kSet;
    head.table_bits = std::max(5, std::bit_width((coupons_.size() * 4 - 1) / 3));
    AppendLittle<uint32_t>(body, coupons_.size());
  } else {
    head.table_bits = 3;
    head.list_size = coupons_.size();
    if (coupons_.empty()) head.flags |= Preamble::kEmpty;
  }
  head.words = (sizeof head + body.size()) / 4;
  head.mode |= Preamble::kByteRegisters;
  return LittleBytes(head).append(body).append(BytesOf<uint32_t>(coupons_)).append(BytesOf<uint8_t>(registers_));
}

}  // namespace meltrun
