#pragma once

#include <string>
#include <vector>

#include "decode/columns.h"
#include "transform/chain.h"

namespace meltrun::ingest {

// Says which columns of its records a route needs, so that decoding can skip the others.
class ColumnSelection {
 public:
  ColumnSelection() = default;
  explicit ColumnSelection(const TransformOptions& transforms);

  // Whether a filter or an expression reads the top-level column `name`.
  bool Consults(std::string_view name) const;
  // Whether changes are filtered or ordered by it, so that none may leave it unchanged.
  bool NeedsValueOf(std::string_view name) const;
  // Whether a column is decoded: it is stored, consulted, part of the key, or required.
  bool Reads(std::string_view name) const;
  // Whether --drop or --mask applies to it.
  bool Protects(std::string_view name) const { return privacy_.ActionFor(name) != PrivacyRules::Action::kKeep; }
  // The source's columns that --select names, and the top-level columns that are consulted.
  const std::vector<std::string>& selected() const { return selected_; }
  const std::vector<std::string>& consulted() const { return consulted_; }

  // Adapts the selection to the columns that are known so far. If an expression reads a member of a struct that no
  // record has had yet, the member is added to `columns`.
  void Bind(Columns& columns, const std::vector<std::string>& key);
  // False until every top-level column that is consulted is known.
  bool is_bound() const { return is_bound_; }
  // Whether each batch needs ChangeBatch::position_hashes.
  bool samples_by_position() const { return samples_by_position_; }

 private:
  bool selects_all_ = true;
  bool may_sample_by_position_ = false;
  PrivacyRules privacy_;
  std::vector<std::string> selected_;
  std::vector<std::string> computed_;
  std::vector<std::string> input_paths_;  // The consulted columns, with dots for members of structs.
  std::vector<std::string> needed_;
  std::vector<std::string> consulted_;
  std::vector<std::string> always_read_;
  bool is_bound_ = false;
  bool samples_by_position_ = false;
};

}  // namespace meltrun::ingest
