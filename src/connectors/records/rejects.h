#pragma once

#include "connectors/records/record_route.h"
#include "pipeline/destination_set.h"

namespace meltrun::ingest {

// Writes the bad records of one table to TABLE_rejects. That table has positions of its own and commits first, so that
// after a crash a bad record is neither lost nor kept twice. For a route that leaves columns out, it keeps only where
// each record was and why it is bad.
class Rejects {
 public:
  // Returns null for a route that stops at bad records, unless an earlier run may have left rejects to retract.
  static std::unique_ptr<Rejects> Open(DestinationSet& destinations, Destination& main, const RecordRoute& route);

  Rejects(Destination& destination, const RecordRoute& route);

  Destination& destination() { return destination_; }

  // Earlier runs have stored the bad records of the block's stream that have a lower offset than this.
  int64_t ReachIn(const Block& block) const;
  void Add(const Block& block, uint32_t record, std::string_view reason);
  // Removes the rejects of the records with these ascending offsets, which the main table has now taken after all. That
  // happens when it reads them again with other options, as after a rollback.
  void Retract(const Block& block, const std::vector<int64_t>& offsets);
  // Gives the records that were added to the destination, as one batch.
  void Flush();

 private:
  // Leaves only the places of the rejects from before the route had a rule.
  void RemoveStoredValues();

  const RecordRoute& route_;
  Destination& destination_;
  std::unique_ptr<arrow::ArrayBuilder> rows_;
  int64_t last_rejected_us_ = 0;
};

}  // namespace meltrun::ingest
