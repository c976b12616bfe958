#pragma once

#include <re2/re2.h>

#include <deque>
#include <set>

#include "optimize/erase/search.h"

namespace meltrun::cli {

// Tells which rejected records belong to the rows that an erasure has found.
//
// A record in JSON does if a row in it has an erased key or meets the condition. Any record does if it has a long text
// that is an erased key, or that the condition asks for by itself. In a record that is not JSON a short value counts
// too, if it is a whole cell or follows its column's name.
class RejectSearch {
 public:
  // `condition` must outlive this.
  RejectSearch(const optimize::FoundRows& found, const optimize::RowCondition& condition);

  // `text` is a record's key or value, or the reason for its rejection.
  bool Matches(std::string_view text) const;

 private:
  // Values that must all be in a text.
  struct Mention {
    std::deque<RE2> patterns;
    bool is_distinctive = true;  // Whether all of them are long texts, which no other record has by chance.

    void Add(const iceberg::Field& column, const iceberg::Literal& value);
  };

  bool HasErasedRow(const Json& record, int depth) const;
  bool MeetsCondition(const Json& row) const;

  const optimize::RowCondition& condition_;
  iceberg::Type key_;
  std::set<std::vector<iceberg::Literal>> keys_;
  std::deque<Mention> mentions_;
};

}  // namespace meltrun::cli
