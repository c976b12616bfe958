#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "iceberg/literal.h"

namespace meltrun::iceberg {

// A condition on rows, bound to field ids. As in SQL, a null satisfies no comparison, negated or not.
struct Predicate {
  enum class Op {  // Each is followed by its negation.
    kTrue,
    kFalse,
    kAnd,
    kOr,
    kIsNull,
    kNotNull,
    kLess,
    kGreaterOrEqual,
    kGreater,
    kLessOrEqual,
    kIn,
    kNotIn,
    kStartsWith,
    kNotStartsWith,
  };

  Op op = Op::kTrue;
  int field_id = kNoFieldId;        // The column that a comparison or a null test applies to.
  std::vector<Literal> values;      // The constants of a comparison. They are never null.
  std::vector<Predicate> operands;  // The conditions that kAnd or kOr joins.

  // Joins `operands` with `op`, which is kAnd or kOr. Constant operands are folded away.
  static Predicate Join(Op op, std::vector<Predicate> operands);
  Predicate Negated() const;
  // Returns the ids of the columns that the predicate tests, possibly with repeats.
  std::vector<int> FieldIds() const;

  // Clears `matches[i]` for each row i that does not satisfy the predicate. `batch` has the type `row`, and may hold
  // dictionary-encoded strings and 32- or 64-bit decimals.
  void Evaluate(const Type& row, const arrow::RecordBatch& batch, std::span<uint8_t> matches) const;
};

// Parses a SQL condition that compares columns of `row` with constants. Throws a usage error if it is invalid.
Predicate ParsePredicate(std::string_view text, const Type& row);
// Parses a condition whose columns `find` looks up by dotted name. A column of the unknown type accepts any constant.
using FindColumn = std::function<FieldPath(const std::string& name)>;
Predicate ParsePredicate(std::string_view text, const FindColumn& find);

}  // namespace meltrun::iceberg
