#pragma once

#include <simdjson.h>

#include <span>
#include <string_view>
#include <vector>

namespace meltrun::ingest {

// A JSON value that is neither an object nor an array, within a padded record.
struct Scalar {
  enum class Kind : uint8_t {
    kNull,
    kBoolean,
    kInteger,   // Digits, perhaps after a minus.
    kFraction,  // The same with a point and more digits.
    kString,    // Without escapes.
    kOther,     // It takes a parser to read, or to refuse.
  };

  std::string_view text;  // With its quotes.
  Kind kind = Kind::kNull;
  uint32_t decimals = 0;

  std::string_view unquoted() const { return {text.begin() + 1, text.end() - 1}; }
};

// A JSON record with holes where some of its scalars were. The records of a stream mostly differ only there, and
// comparing the rest takes a fraction of the time that parsing it does.
//
// Every record must be followed by kRecordPadding readable bytes, and outlive this.
class Stencil {
 public:
  // `sample` is valid JSON.
  explicit Stencil(std::string_view sample) : sample_(sample) {}

  // Makes a hole of a scalar of the sample, which lies after those before. Returns its number.
  size_t Punch(simdjson::ondemand::value& scalar);
  // The same for every scalar in `value`. Throws if it is nested too deeply.
  void PunchAll(simdjson::ondemand::value& value);

  // Whether `record` is the sample with any scalars in the holes. They are then at hand until the next call.
  bool Matches(std::string_view record);
  const Scalar& operator[](size_t hole) const { return found_[hole]; }

 private:
  // One that has held nothing but the sample's value is shut, and compared along with the text around it.
  struct Hole {
    std::string_view in_sample;
    bool is_open = false;
  };
  struct Step {
    std::string_view text;
    size_t hole;  // The one after it, if any.
  };

  std::vector<Step> StepsThrough(bool only_open) const;
  static bool Follow(std::span<const Step> steps, std::string_view record, std::span<Scalar> found);

  std::string_view sample_;
  std::vector<Hole> holes_;
  std::vector<Scalar> found_;
  std::vector<Scalar> attempt_;  // So that a record which fails leaves the values of the shut holes alone.
  std::vector<Step> all_steps_;
  std::vector<Step> open_steps_;
};

}  // namespace meltrun::ingest
