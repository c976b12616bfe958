#pragma once

#include "base/signature.h"
#include "transform/privacy_rules.h"
#include "transform/transform.h"

namespace meltrun::ingest {

// The stage of --drop and --mask. A null stays null under every mask, and a value that a change leaves unchanged stays
// so, as the table has it masked already.
class MaskColumns final : public TransformStage {
 public:
  // Changes `schema` to that of the masked rows. Throws a usage error for a rule that would destroy the key.
  MaskColumns(const PrivacyRules& rules, RowSchema& schema);

  int64_t Apply(table::ChangeBatch& changes) override;
  // Rows may lack some of the columns, or have others.
  BatchPtr Masked(BatchPtr rows);

 private:
  struct Column {
    iceberg::Field input;
    PrivacyRules::Action action;
    FieldPtr output;  // Null if the column is dropped.
  };

  ArrayPtr Masked(const Column& column, const arrow::Array& values);

  Signer signer_;
  std::vector<Column> columns_;
};

}  // namespace meltrun::ingest
