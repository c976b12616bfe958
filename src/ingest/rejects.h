#pragma once

#include "ingest/bookmarks.h"
#include "ingest/route.h"

namespace meltrun::ingest {

// The table beside another that keeps its bad records. It has positions of its own and commits first, so that after a
// crash a record is neither lost nor kept twice. For a route that leaves columns out, it keeps only where each was and
// why it is bad.
class Rejects {
 public:
  Rejects(const table::Environment& environment, const catalog::TableName& of, const Route& route);

  table::Table& table() { return table_; }
  Bookmarks& bookmarks() { return bookmarks_; }
  int64_t pending_bytes() const { return bytes_; }

  bool Has(const Block& block, uint32_t record) const;
  void Add(const Block& block, uint32_t record, const std::string& reason);
  // False if it had nothing.
  bool Commit();

 private:
  const Route& route_;
  table::Table table_;
  Bookmarks bookmarks_{table_};
  table::TableWriter writer_;
  std::unique_ptr<arrow::ArrayBuilder> rows_;
  int64_t bytes_ = 0;
};

}  // namespace meltrun::ingest
