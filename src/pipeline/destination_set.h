#pragma once

#include <deque>
#include <map>

#include "pipeline/destination.h"
#include "pipeline/state.h"

namespace meltrun::ingest {

// All the tables that one attempt of a pipeline writes, and the pipeline's state as they store it.
class DestinationSet {
 public:
  // Opens the tables that the routes name in full, and those that the pipeline has written under a name with
  // placeholders.
  DestinationSet(const table::Environment& environment, std::string pipeline, std::vector<Route> routes,
                 Destination::StoreState store_state = nullptr);

  const std::string& pipeline() const { return pipeline_; }
  // Keeps the destinations from changing their tables, as a new type of a column would at once.
  void StartDryRun() { common_.is_dry_run = true; }
  // The route of that number, with the sample rate that a command has set.
  const Route& route(size_t index) const { return routes_.at(index).route; }
  // The open tables, in the order in which they were opened. Side tables are not among them.
  const std::vector<std::unique_ptr<Destination>>& all() const { return destinations_; }

  // The destination for one table of a route. It is opened if need be, and the table need not exist.
  Destination& Open(size_t route, const catalog::TableName& name);
  // Opens a table that accompanies another, as that of its rejected records does. It has no transforms and stores no
  // pipeline state, and commits only when a Cut lists it.
  Destination& OpenSideTable(const Destination& main, const catalog::TableName& name);
  // Loads every open table again, and opens those that other processes of this pipeline have created since.
  void Refresh();
  // The open table of that name, or null.
  Destination* Find(const catalog::TableName& name) const;
  // The memory that the waiting changes of all tables take.
  int64_t pending_bytes() const { return common_.pending_bytes; }
  // Stores the pending positions of these tables, each of which IsQuiet, in one commit to the PipelinesTable. Returns
  // false if this user cannot write that table.
  bool StoreAsQuiet(const std::vector<Destination*>& quiet);

  // The state with the highest revision among the tables, but paused if any says so. None for a new pipeline.
  const std::optional<PipelineState>& state() const { return state_; }
  // Whether a command has changed the state since the tables were opened. It loads one table for each route.
  bool HasNewCommands();
  // Says that the pipeline has removed its state from this table, which must not be taken for a command.
  void Unwatch(const Destination& destination);

 private:
  struct RouteTables {
    Route route;
    std::map<catalog::TableName, Destination*> by_name;
    Destination* watched = nullptr;  // The table that is asked for commands.
    int64_t revision = 0;            // As the watched table had it.
  };
  // Tables that are loaded and not open yet, each with the number of its route.
  using LoadedTables = std::vector<std::pair<size_t, std::unique_ptr<table::Table>>>;

  std::unique_ptr<table::Table> Load(const catalog::TableName& name) const;
  std::unique_ptr<table::Table> LoadIfOwn(const catalog::TableName& name, const Route& route) const;
  LoadedTables Discover();
  void MergeState(const table::Table& table);
  Destination& Add(size_t route, std::unique_ptr<table::Table> table);

  const table::Environment& environment_;
  const std::string pipeline_;
  const Destination::StoreState store_state_;
  Destination::Common common_{PipelinesTable(environment_)};
  bool can_store_as_quiet_ = true;
  std::deque<RouteTables> routes_;
  std::deque<Route> side_routes_;
  std::vector<std::unique_ptr<Destination>> destinations_;
  std::deque<Destination> side_tables_;
  std::optional<PipelineState> state_;
  // Tables that match a route's name and could not be loaded. One may be this pipeline's, so opening it fails.
  std::map<catalog::TableName, Error> unreadable_;
};

}  // namespace meltrun::ingest
