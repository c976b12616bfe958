#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "connectors/records/source.h"
#include "connectors/records/table_decoder.h"
#include "decode/source_table.h"

namespace meltrun::ingest {

// Some consecutive records of one block, by their numbers.
struct Slice {
  std::shared_ptr<const Block> block;
  size_t begin = 0;
  size_t end = 0;
};

// Finds the tables that each record goes to, and keeps track of how far each table has had each stream.
//
// Tables commit one by one, so after a crash each may be at another position. A stream is then read from the least, and
// each table skips the records that it has. A table that does not exist yet has nowhere to store a position, so the
// others store a voucher for it (see Route::VoucherKey).
class Router final : public RecordSink {
 public:
  // The records of a slice that go to one table.
  struct Share {
    TableDecoder* table;
    std::vector<uint32_t> records;  // Their numbers in the block.
  };
  // Where all the records of a slice go.
  struct Dispatched {
    std::vector<Share> shares;
    std::vector<uint32_t> unmatched;   // The records that no route takes.
    std::optional<BadRecord> failure;  // A record whose table cannot be told. The shares end before it.
  };

  // Which of its records a table gets: those that it has yet to have, or those that it has had.
  enum class Selection { kNew, kHad };

  // `routes` are some or all of those of `destinations`.
  Router(const table::Environment& environment, DestinationSet& destinations, std::vector<RecordRoute> routes,
         Selection selection = Selection::kNew);

  void Refresh() override;
  Resumption Resume(const std::string& stream, const std::string& topic) override;
  bool Wants(std::span<const Header> headers) const override;
  table::Positions Known() const override;
  bool Knows(const std::string& stream) const override;
  bool Appends() const override;
  size_t BlockBytes() const override;

  // The routes' tables that are open so far.
  const std::vector<std::unique_ptr<TableDecoder>>& tables() const { return tables_; }

  // Divides a slice among the tables, and opens those that are new. It may be called while tables commit.
  Dispatched Dispatch(const Slice& slice);
  // Says that every table has had its share of the slice, and moves their positions past it.
  void AdvancePast(const Slice& slice);

  // The cut for committing the tables in `due`. It adds the tables that must commit with them and the vouchers, and
  // orders the commits so that a crash between any two leaves every stream resumable.
  Cut CutFor(const std::vector<Destination*>& due);
  // Throws if a --drop or --mask has matched none of the columns so far. For a route of many tables it gives a notice
  // instead, unless the source `has_ended`.
  void RequireRulesMatch(bool has_ended);
  // Is called after that cut has been committed. Returns the position that each stream would now be resumed from, for
  // the streams in which that may have changed.
  table::Positions NoteCommitted();

 private:
  // How far one route has had one stream.
  struct StreamCursor {
    Json start;                     // Where a table without a position of its own starts.
    bool varies_by_record = false;  // Whether tables join as their first records come, and not at the start.
    bool is_flattened = false;      // Whether the stream has shown flattened change events.
    std::set<TableDecoder*> members;
    Json committed;  // The position at the last cut, up to which every table of the route has a position or a voucher.
    Json reached;    // The position after the last slice.
  };
  // A route with its tables and its streams.
  struct RouteState {
    RecordRoute route;
    std::map<catalog::TableName, TableDecoder*> tables;
    std::map<std::string, StreamCursor> cursors;              // By stream.
    std::map<catalog::TableName, std::string> source_tables;  // The first source table that went to each table.
    bool has_told_of_rule = false;
  };

  void AddOpenDestinations();
  TableDecoder& TableNamed(RouteState& state, const catalog::TableName& name);
  TableDecoder& TableFor(RouteState& state, const std::string& topic, const SourceTable& source);
  bool Join(RouteState& state, const std::string& stream, TableDecoder& table);
  void Forget(const std::string& stream);
  static int64_t FirstWantedOffset(const RouteState& state, const TableDecoder& table, const Block& block);
  bool HasTableForTombstone(RouteState& state, const StreamCursor& cursor, const std::string& topic);
  void DispatchForRoute(RouteState& state, const Slice& slice, Dispatched& dispatched, std::vector<bool>& is_matched);
  table::Positions VouchersFor(const std::string& stream, bool is_complete,
                               const std::set<Destination*>& committed) const;

  const table::Environment& environment_;
  DestinationSet& destinations_;
  const Selection selection_;
  std::deque<RouteState> routes_;
  std::vector<std::unique_ptr<TableDecoder>> tables_;
  std::set<std::string> advanced_streams_;  // The streams whose resume positions the next commit may change.
};

// The offset of a position in a stream, or -1 for null.
inline int64_t OffsetOf(const Json& position) { return position.is_null() ? -1 : position.at("offset").get<int64_t>(); }

// Adds one position for each stream that the table has a position or a voucher in.
void AddKnownPositions(Destination& destination, table::Positions& known);

}  // namespace meltrun::ingest
