#pragma once

#include "connectors/records/record_route.h"
#include "pipeline/destination_set.h"

namespace meltrun::ingest {

// Writes the bad records of one table to TABLE_rejects. That table has positions of its own and commits first, so that
// after a crash a bad record is neither lost nor kept twice. For a route that leaves columns out, it keeps only where
// each record was and why it is bad.
class Rejects {
 public:
  Rejects(DestinationSet& destinations, const Destination& main, const RecordRoute& route);

  Destination& destination() { return destination_; }

  // Whether an earlier run has stored the record with this number in `block`.
  bool Has(const Block& block, uint32_t record) const;
  void Add(const Block& block, uint32_t record, std::string_view reason);
  // Gives the records that were added to the destination, as one batch.
  void Flush();

 private:
  const RecordRoute& route_;
  Destination& destination_;
  std::unique_ptr<arrow::ArrayBuilder> rows_;
};

}  // namespace meltrun::ingest
