#pragma once

#include "live/writers.h"
#include "table/live/table_reader.h"
#include "table/write/erased_rows.h"

namespace meltrun::live {

// A tail that applies to a reader's snapshot, and the writer that has the rest of it.
struct Offer {
  Writer writer;
  int64_t cut_id = 0;
  table::TailPage page;  // The answer to a request from TailCache::RequestFor.
};

// What a reader has fetched of one table's tails. It lasts from one query to the next, so that each change is fetched
// and applied once.
class TailCache {
 public:
  // A request for as much of a writer's tail as is quick to send, from where this cache ends.
  Request RequestFor(const table::Table& table, const std::string& writer_id) const;

  // Fetches the rest of the tails, and returns the table with them applied. Returns nothing if a writer fails to give
  // them. Throws if they cannot be applied.
  std::optional<table::LiveTable> Apply(const std::shared_ptr<const table::Table>& committed,
                                        std::vector<Offer> offers);

  // About how much memory the tails take.
  int64_t bytes() const { return bytes_; }

 private:
  // The part of one writer's tail that the overlay has.
  struct Applied {
    int64_t tail_id = 0;
    int64_t size = 0;
    std::shared_ptr<const table::ReplacedRows> replaced;  // For that part, if the writer has given it.
  };

  bool IsFor(const table::Table& table) const;
  bool CanGrowTo(const table::Table& table, const std::vector<Offer>& offers) const;
  bool Fetch(const table::Table& table, Offer offer);

  std::string table_uuid_;
  int64_t snapshot_id_ = 0;
  iceberg::Type row_;  // The table's columns, with those that the tails add.
  std::shared_ptr<table::TailOverlay> overlay_;
  std::shared_ptr<const table::ErasedRows> erased_;  // A writer may not know of the latest erasure yet.
  std::map<std::string, Applied> applied_;           // By the writer's id.
  int64_t bytes_ = 0;
};

}  // namespace meltrun::live
