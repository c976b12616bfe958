#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace meltrun {

// A HyperLogLog sketch, which estimates a count of distinct values. It uses the hash and the serialized form of Apache
// DataSketches, so that other engines can merge it.
class Hll {
 public:
  // Adds a value: the bytes of a string, or the eight bytes of an integer. As in DataSketches, an empty value is
  // ignored.
  void Add(std::string_view bytes);
  // Merges a serialized DataSketches sketch into this one. Throws for HLL_4 and HLL_6 registers, and for invalid bytes.
  void Merge(std::string_view sketch);

  // Returns the number of distinct values: exact up to a few hundred, and then with a standard error of 1.6%.
  double Estimate() const;
  std::string ToBytes() const;
  size_t memory_bytes() const { return sizeof *this + 4 * coupons_.capacity() + registers_.capacity(); }

 private:
  void AddCoupon(uint32_t coupon);
  void UseRegisters(unsigned index_bits);

  unsigned index_bits_ = 12;
  // The sparse form, sorted. A coupon has 26 bits of a value's hash in its low bits, and the value's rank above them.
  std::vector<uint32_t> coupons_;
  // The dense form, which replaces the coupons once there are many.
  std::vector<uint8_t> registers_;
};

}  // namespace meltrun
