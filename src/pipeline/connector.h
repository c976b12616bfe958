#pragma once

#include <memory>

#include "pipeline/feed.h"
#include "pipeline/stored_pipeline.h"

namespace meltrun::ingest {

// All that meltrun knows about one pipeline's source. A connector opens a feed for each attempt of the pipeline, and
// answers what commands ask about the source. Only Open and address are required; the defaults suit a simple source.
//
// The const functions may be called from other threads while a feed runs.
class Connector {
 public:
  // Tables with the columns that they would get.
  using Previews = std::vector<std::pair<Destination*, iceberg::Type>>;
  // The settings of the source that the cost ledger records, for advice.
  struct CostSettings {
    std::string brokers;
    std::vector<std::string> topics;
    std::string rack;
    Json others;  // Only a hash of these is recorded.
  };
  // The arguments of `pipeline seek`.
  struct SeekTarget {
    std::string place;
    std::optional<std::string> topic;
    std::optional<int64_t> partition;
    bool is_forward_only = false;
  };

  virtual ~Connector() = default;

  // A feed that goes on from the positions that the tables of `context` store. `context` outlives it.
  virtual std::unique_ptr<Feed> Open(FeedContext& context) = 0;
  // The tables that a run would write now. It changes nothing, in the warehouse or in the source.
  virtual Previews Preview(FeedContext& /*context*/) { return {}; }
  // A script that gives the source every grant and setting that the pipeline needs and lacks. Empty if it lacks none.
  virtual std::string SetupScript(FeedContext& /*context*/) { return ""; }
  // Is called every few seconds while a running pipeline has no feed, as when it is paused or has failed. It must not
  // throw.
  virtual void WhileIdle(const DestinationSet& /*destinations*/) {}
  // Adds what commands need to know about the source to a state that is about to be stored. The threads that commit
  // call it.
  virtual void Describe(PipelineState& /*state*/) const {}
  // Whether what has been read can be read again, which restarts and so commands rely on. A pipe cannot.
  virtual bool can_restart() const { return true; }
  // Whether several processes may run the pipeline at once. One whose commit is overtaken then restarts, and does not
  // fail.
  virtual bool allows_several_processes() const { return false; }

  // The source's address as it is shown, without secrets.
  virtual std::string address() const = 0;
  virtual CostSettings cost_settings() const { return {}; }
  // Asks the source how far behind the pipeline is, and adds that to the JSON of `pipeline status`. Throws if the
  // source does not answer.
  virtual void AddLag(const StoredPipeline& /*pipeline*/, Json& /*status*/) const {}
  // Moves the pipeline's positions, and returns a list of the moves. Returns null if the source has no places to seek.
  virtual Json Seek(StoredPipeline& /*pipeline*/, const SeekTarget& /*target*/) const { return nullptr; }
  // Ends the pipeline, and releases what it holds in the source. With `is_forced`, it does so even if the source cannot
  // be reached.
  virtual void Drop(StoredPipeline& pipeline, bool /*is_forced*/) const { pipeline.Drop(); }
  // Whether the source can give again the changes between the two positions that a rollback goes back over.
  virtual bool CanReplay(const table::Table& /*table*/, const table::Advance& /*rewound*/) { return false; }
  // What the user should know on dropping one of the pipeline's tables, or empty.
  virtual std::string NoticeOnTableDrop() const { return ""; }
};

}  // namespace meltrun::ingest
