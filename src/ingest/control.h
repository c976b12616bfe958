#pragma once

#include <map>
#include <set>

#include "ingest/kafka/cluster.h"
#include "ingest/state.h"
#include "table/commit/rollback.h"

// What commands do to pipelines, whether or not they are running. All of it goes through their tables.
namespace meltrun::ingest {

class StoredPipeline {
 public:
  // By their names. It loads every table of the catalog.
  static std::map<std::string, StoredPipeline> FindAll(const table::Environment& environment);
  static std::map<std::string, StoredPipeline> In(const std::vector<std::shared_ptr<table::Table>>& tables);

  explicit StoredPipeline(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  const std::vector<std::shared_ptr<table::Table>>& tables() const { return tables_; }
  // Paused or failed if any table says so, and with the latest error.
  const PipelineState& state() const { return state_; }

  // Makes a running pipeline start again.
  void Order(const std::function<void(PipelineState&)>& edit);
  // Resuming also lets one that has failed try again.
  void SetPaused(bool is_paused);
  // Where it would go on in each partition: the least of its tables' positions. None for one that it has not read.
  Offsets NextOffsets(Cluster& cluster, const Topics& topics) const;
  // If it `is_forward_only`, a table that is further on already stays there.
  void Seek(Cluster& cluster, const Topics& topics, const Offsets& offsets, bool is_forward_only);
  // Has it copy these of its tables again, now or when it next runs.
  void Resnapshot(const std::set<catalog::TableName>& names);
  // Of a pipeline from PostgreSQL: the least of its tables' positions.
  std::optional<postgres::Moment> Mirrored() const;
  // Its tables forget it, and how far it has read Kafka or PostgreSQL. A running one ends.
  void Drop();

 private:
  table::Positions Known() const;
  bool Owns(const std::string& key) const;
  void Change(const std::function<void(const table::Table&, table::Change&)>& edit);

  std::string name_;
  std::vector<std::shared_ptr<table::Table>> tables_;
  PipelineState state_;
};

// Pauses the pipelines that would at once write again what is rolled back. Returns their names.
std::vector<std::string> PauseServices(table::Change& rollback);

// Why a source cannot give again what a rollback takes away, if it cannot.
std::optional<std::string> WhyNotReplayable(const table::Table& table, const table::Advance& rewound,
                                            const std::function<Cluster*(const std::string& topic)>& cluster_of);

}  // namespace meltrun::ingest
