#pragma once

#include <list>
#include <optional>

#include "decode/change_builder.h"
#include "decode/stencil.h"

namespace meltrun::ingest {

// Reads JSON records with the same result as ReadJsonValue, but faster. It makes a Stencil of records that it has
// parsed, and reads later records that match one without parsing them. All records must outlive the reader.
class StencilReader {
 public:
  explicit StencilReader(ChangeBuilder& changes) : changes_(changes), layout_(changes.layout()) {}

  void Read(std::string_view record);

  // The number of records that were read without parsing.
  int64_t matched() const { return matched_; }

 private:
  // Says where a column's value is: in a hole of the stencil or, for a struct, in the cells of its members.
  struct Cell {
    ValueDecoder* column = nullptr;
    std::optional<size_t> hole;
    std::vector<Cell> members;
  };
  // A stencil, with the meaning of its holes. `operation` and `deleted` are the holes of "op" or "__op", and
  // "__deleted". `time` is that of the source's "ts_ms", if it is wanted.
  struct Pattern {
    Stencil stencil;
    std::optional<Cell> row, old_row, old_key;
    std::optional<size_t> operation, deleted, time;
  };
  // Thrown for a record that no pattern can describe, such as one with a list for a column.
  struct UnsupportedRecord : std::exception {};

  void AddPattern(std::string_view record);
  void BindPayload(Members payload, Pattern& pattern);
  void BindEnvelope(Members envelope, Pattern& pattern);
  Cell BindStruct(Members members, ValueDecoder& target, Pattern& pattern);
  bool Apply(const Pattern& pattern);
  static void Append(const Cell& cell, const Stencil& stencil);

  ChangeBuilder& changes_;
  const Layout& layout_;
  std::list<Pattern> patterns_;  // The most recently matched comes first.
  int64_t matched_ = 0;
  int64_t missed_ = 0;
};

}  // namespace meltrun::ingest
