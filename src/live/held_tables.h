#pragma once

#include "pipeline/state.h"

// Lets a query read a mirror's tables at the moment of a hold. See ingest::Hold.
namespace meltrun::live {

// A table that its mirror holds.
struct HeldTable {
  catalog::TableName name;
  std::string pipeline;
  ingest::Hold hold;

  // The hold on `table`, if it has one. Throws ErrorKind::kNotFound if a mirror has created the table and has yet to
  // commit its first copy, since it would seem to be empty.
  static std::optional<HeldTable> Of(const table::Table& table);

  // A table of the same pipeline, as it was when this hold began. Throws if that state is not kept.
  std::shared_ptr<const table::Table> AtMoment(const std::shared_ptr<const table::Table>& other) const;
  // Tells the user of a query that reads the table how old its rows are.
  std::string Notice() const;
};

}  // namespace meltrun::live
