#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "ingest/decode/source_table.h"
#include "ingest/sink.h"
#include "ingest/state.h"

namespace meltrun::ingest {

// Some consecutive records of one block.
struct Slice {
  std::shared_ptr<const Block> block;
  size_t begin = 0;
  size_t end = 0;
};

// Finds the tables that each record is for, and keeps account of how far each table has had each stream.
//
// Tables commit one by one, so after a crash each may be at another position. A stream is then read from the least,
// and each table passes over what it has. A table that does not exist yet has nowhere to keep a position, so the others
// vouch for it (see Route::VoucherKey).
class Router final : public Destinations {
 public:
  struct Share {
    Sink* sink;
    std::vector<uint32_t> records;  // Their numbers in the block.
  };
  struct Shares {
    std::vector<Share> shares;
    std::vector<uint32_t> unmatched;
    std::optional<BadRecord> failure;  // The shares end before it.
  };

  // Loads the tables that the routes have written so far. `annotate` goes into each of their commits.
  Router(const table::Environment& environment, std::string pipeline, std::vector<Route> routes,
         table::Annotate annotate = nullptr);

  void Refresh() override;
  Resumption Resume(const std::string& stream, const std::string& topic) override;
  bool Wants(std::span<const Header> headers) const override;
  table::Positions Known() const override;
  bool Knows(const std::string& stream) const override;
  bool Appends() const override;
  size_t BlockBytes() const override;

  Shares Deal(const Slice& slice);
  // Says that every table has had its share of the slice.
  void Reach(const Slice& slice);

  // Commits some sinks, by `commit`, in groups that may each go in parallel. It adds their vouchers, and orders them so
  // that a crash at any point leaves every stream resumable. During the last, more may be dealt.
  void CommitInOrder(const std::vector<Sink*>& sinks,
                     const std::function<void(const std::vector<Sink*>&, bool is_last)>& commit);
  // The streams that a sink has had records of, and in which nothing holds its place yet. It is a newcomer there.
  static std::set<std::string> NewStreamsOf(Sink& sink);
  // After a round of commits. Gives the position that each stream would now be resumed from.
  table::Positions Settle();

  const std::string& pipeline() const { return pipeline_; }
  const std::vector<std::unique_ptr<Sink>>& sinks() const { return sinks_; }
  Sink& SinkOf(size_t route, const catalog::TableName& name) { return SinkNamed(ways_.at(route), name); }
  // What its tables say of the pipeline: as the one that has had most commands says, and paused if any says so.
  std::optional<PipelineState> state() const { return state_; }
  // Whether a command has changed that since. It asks one table for each route.
  bool HasNewOrders();

 private:
  // One route in one stream.
  struct Lane {
    Json start;                   // For a table without a position.
    bool goes_by_record = false;  // Then its tables join it as their first records come.
    bool is_flattened = false;
    std::set<Sink*> members;
    Json settled;  // Where no newcomer was waiting last.
    Json reached;
  };
  struct Way {
    Route route;
    std::map<catalog::TableName, Sink*> sinks;
    std::map<std::string, Lane> lanes;  // By stream.
    std::map<catalog::TableName, std::string> source_tables;
    Sink* watched = nullptr;
    std::optional<int64_t> revision;  // As the watched table had it.
  };

  using WayTables = std::vector<std::pair<Way*, std::unique_ptr<table::Table>>>;

  WayTables Discover();
  bool IsOwn(const catalog::TableName& name, const Route& route, std::unique_ptr<table::Table>& table);
  void NoteState(const table::Table& table);
  void Forget(const std::string& stream);
  std::unique_ptr<table::Table> Load(const catalog::TableName& name) const;
  Sink& Open(Way& way, std::unique_ptr<table::Table> table);
  Sink& SinkNamed(Way& way, const catalog::TableName& name);
  Sink& SinkFor(Way& way, const std::string& topic, const SourceTable& source);
  bool Join(Way& way, const std::string& stream, Sink& sink);
  static int64_t ReachOf(const Way& way, Sink& sink, const Block& block);
  bool Vouch(Sink& sink, const std::string& stream, bool is_settled);
  bool PlacesTombstone(Way& way, const Lane& lane, const std::string& topic);
  void DealOne(Way& way, const Slice& slice, Shares& dealt, std::vector<bool>& is_matched);

  const table::Environment& environment_;
  const std::string pipeline_;
  const table::Annotate annotate_;
  std::deque<Way> ways_;
  std::vector<std::unique_ptr<Sink>> sinks_;
  std::optional<PipelineState> state_;
  // Tables that match a template and could not be read. One may be this pipeline's, so a record for it stops it.
  std::map<catalog::TableName, Error> unreadable_;
  std::set<std::string> moved_;  // The streams that have had records since they were last settled.
};

}  // namespace meltrun::ingest
