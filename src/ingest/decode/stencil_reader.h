#pragma once

#include <list>
#include <optional>

#include "ingest/decode/change_builder.h"
#include "ingest/decode/stencil.h"

namespace meltrun::ingest {

// Does what ReadJsonValue does, but faster for records that look like an earlier one. Those must stay in place.
class StencilReader {
 public:
  explicit StencilReader(ChangeBuilder& changes) : changes_(changes), layout_(changes.layout()) {}

  void Read(std::string_view record);

  int64_t matched() const { return matched_; }

 private:
  // Where a column's value is: in a hole, or for a struct in its members.
  struct Cell {
    ValueDecoder* column = nullptr;
    std::optional<size_t> hole;
    std::vector<Cell> members;
  };
  struct Pattern {
    Stencil stencil;
    std::optional<Cell> row, old_row, old_key;
    std::optional<size_t> operation, deleted;
  };
  // Thrown for a record that no pattern can stand for.
  struct Irregular : std::exception {};

  void Learn(std::string_view record);
  void BindPayload(Members payload, Pattern& pattern);
  void BindEnvelope(Members envelope, Pattern& pattern);
  Cell BindStruct(Members members, ValueDecoder& target, Pattern& pattern);
  bool Apply(const Pattern& pattern);
  static void Append(const Cell& cell, const Stencil& stencil);

  ChangeBuilder& changes_;
  const Layout& layout_;
  std::list<Pattern> patterns_;  // The last to match comes first.
  int64_t matched_ = 0;
  int64_t missed_ = 0;
};

}  // namespace meltrun::ingest
