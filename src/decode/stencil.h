#pragma once

#include <simdjson.h>

#include <span>
#include <string_view>
#include <vector>

namespace meltrun::ingest {

// The text of a JSON value that is neither an object nor an array, within a padded record.
struct Scalar {
  enum class Kind : uint8_t {
    kNull,
    kBoolean,
    kInteger,   // Digits, perhaps after a minus.
    kFraction,  // The same with a point and more digits.
    kString,    // Without escapes.
    kOther,     // Anything else. Only the parser can read or refuse it.
  };

  std::string_view text;  // Includes the quotes of a string.
  Kind kind = Kind::kNull;
  uint32_t decimals = 0;  // The number of digits after the point.

  std::string_view unquoted() const { return {text.begin() + 1, text.end() - 1}; }
};

// A template for JSON records: the text of one sample record, with holes where some of its scalars were. The sample
// {"id":1,"op":"c"} may give {"id":_,"op":_}, which matches {"id":2,"op":"u"} and yields 2 and "u". The records of a
// stream mostly differ only in their scalars, and comparing the text between the holes is much faster than parsing it.
//
// Every record must be followed by kRecordPadding readable bytes, and outlive the stencil.
class Stencil {
 public:
  // `sample` is valid JSON.
  explicit Stencil(std::string_view sample) : sample_(sample) {}

  // Turns a scalar of the sample into a hole, and returns the hole's index. Holes must be added from left to right.
  size_t AddHole(simdjson::ondemand::value& scalar);
  // Turns every scalar within `value` into a hole. Throws if `value` is nested too deeply.
  void AddHoles(simdjson::ondemand::value& value);

  // Whether `record` equals the sample outside the holes, and has a scalar in each hole.
  bool Matches(std::string_view record);
  // The scalar that the last matching record has in a hole.
  const Scalar& operator[](size_t hole) const { return found_[hole]; }

 private:
  // A hole is open once a record has had another value in it than the sample. Until then it is compared as part of the
  // text around it, which is faster.
  struct Hole {
    std::string_view in_sample;
    bool is_open = false;
  };
  // Text that a record must have next, and the hole that follows it. The last step has no hole.
  struct Step {
    std::string_view text;
    size_t hole;
  };

  std::vector<Step> StepsThrough(bool only_open) const;
  static bool MatchSteps(std::span<const Step> steps, std::string_view record, std::span<Scalar> found);

  std::string_view sample_;
  std::vector<Hole> holes_;
  std::vector<Scalar> found_;
  std::vector<Scalar> attempt_;  // Scratch space, so that a failed match leaves the closed holes' values in found_.
  std::vector<Step> all_steps_;
  std::vector<Step> open_steps_;
};

}  // namespace meltrun::ingest
