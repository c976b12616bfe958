#pragma once

#include <optional>
#include <variant>

#include "connectors/records/rejects.h"
#include "connectors/records/stream_turns.h"
#include "decode/decoder.h"
#include "pipeline/feed.h"

namespace meltrun::ingest {

using LayoutPtr = std::shared_ptr<const Layout>;

// A record that cannot be applied, and why.
struct BadRecord {
  uint32_t record;  // Its number in its block.
  Error error;
};

// Decodes the records that are routed to one table, and gives their changes to its destination. It keeps the Layout
// that they are decoded by, and changes it and the table's schema as the records require.
class TableDecoder {
 public:
  // What applying some records would do, in order. Making a plan changes nothing, so all tables of a pipeline can stop
  // at the same bad record.
  struct Plan {
    // The record with this number needs another layout.
    struct NewLayout {
      uint32_t record;
      LayoutPtr layout;
    };
    std::vector<std::variant<Decoded, NewLayout, BadRecord>> steps;  // A bad record among them is to be rejected.
    std::optional<BadRecord> failure;                                // The record that stops the pipeline after them.
    std::vector<int64_t> retried;  // The offsets of decoded records that an earlier run may have rejected.
  };

  // Throws if the route does not suit the table.
  TableDecoder(DestinationSet& destinations, Destination& destination, const RecordRoute& route);

  const RecordRoute& route() const { return route_; }
  Destination& destination() const { return destination_; }
  // May be null. See Rejects::Open.
  Rejects* rejects() const { return rejects_.get(); }
  // The number of fields, at any depth, that decoding fills for each record.
  size_t width() const { return width_; }

  // The layout to decode a block by. Each file and topic has its own dialect, which its first record shows.
  LayoutPtr LayoutFor(const Block& block);
  // Has the dialect of a file recognised again, after the file was replaced.
  void ForgetDialect(const std::string& stream) { dialects_[stream] = {}; }
  // Plans the records with these numbers. `ahead` is the start of the work, which another thread has done under
  // `layout`. It is done again if that layout is outdated.
  Plan Prepare(const Block& block, std::span<const uint32_t> records, const LayoutPtr& layout,
               std::optional<Decoded> ahead);
  // The columns that the table would have after these records. Throws at a bad record.
  iceberg::Type Preview(const Block& block, std::span<const uint32_t> records);
  // Whether the destination must commit what it has before it can take the plan.
  bool NeedsCommitBefore(const Plan& plan) const;
  // Gives the plan's changes to the destination, and adds to `counts`. If the table cannot take the layout of some
  // record, it stops there and returns that record.
  std::optional<BadRecord> Apply(const Block& block, Plan plan, Report& counts);
  // Says that the table has had all of its records in the block's stream before `position`.
  void AdvanceTo(const Block& block, Json position);

 private:
  TransformChain TransformsFor(const Layout& layout) const;
  // Adds the record to the plan as a reject. Returns false if it is the plan's failure instead.
  bool PlanBadRecord(const Block& block, uint32_t record, Error error, int64_t& rejected, Plan& plan) const;
  void ActOnDecisions(const Layout& layout);
  void Adopt(LayoutPtr layout);

  Destination& destination_;
  const RecordRoute& route_;
  const Columns stored_columns_;  // As the table had them when it was opened.
  const LayoutResolver resolver_;
  std::unique_ptr<Rejects> rejects_;
  const std::string pipeline_;
  TurnCounter turns_;

  LayoutPtr layout_;
  std::shared_ptr<TransformChain> transforms_;  // For `layout_`. A plan has the changes that come out of it.
  size_t width_ = 0;
  std::map<std::string, Dialect> dialects_;  // By topic, or else by stream.
  int64_t rejected_ = 0;
};

}  // namespace meltrun::ingest
