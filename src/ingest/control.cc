#include "ingest/control.h"

#include <fmt/format.h>

#include <set>

#include "ingest/route.h"
#include "ingest/source/file_source.h"
#include "table/commit/commit.h"

namespace meltrun::ingest {
namespace {

// Lost positions count as none, since these commands are the way on from them.
table::Positions PositionsIfAny(const table::Table& table) {
  return PositionsUnlessLost(table).value_or(table::Positions());
}

table::Positions PositionsToChange(const table::Table& table, table::Change& change) {
  std::optional<table::Positions> stored = PositionsUnlessLost(table);
  change.forgets_positions = !stored;
  return std::move(stored).value_or(table::Positions());
}

std::map<std::string, Partition> PartitionsByStream(Cluster& cluster, const Topics& topics,
                                                    const table::Positions& known) {
  std::map<std::string, Partition> partitions;
  for (const auto& [name, topic] : topics) {
    for (int number = 0; number < topic.partitions; ++number)
      partitions[cluster.StreamOf({name, number}, topic, known)] = {name, number};
  }
  return partitions;
}

// What follows the stream: an owner, a route, both or nothing.
std::string SuffixOfKey(const std::string& key) { return key.substr(StreamOfKey(key).size()); }

}  // namespace

std::map<std::string, StoredPipeline> StoredPipeline::FindAll(const table::Environment& environment) {
  std::vector<std::shared_ptr<table::Table>> tables;
  for (const catalog::TableName& name : environment.catalog.AllTables()) {
    try {
      tables.push_back(std::make_shared<table::Table>(environment, name));
    } catch (const Error& error) {
      // No pipeline can be writing a table that does not load.
      if (error.kind() == ErrorKind::kOutage) throw;
    }
  }
  return In(tables);
}

std::map<std::string, StoredPipeline> StoredPipeline::In(const std::vector<std::shared_ptr<table::Table>>& tables) {
  std::map<std::string, StoredPipeline> pipelines;
  for (const std::shared_ptr<table::Table>& table : tables) {
    for (const auto& [name, state] : PipelineState::AllIn(table->metadata().properties)) {
      StoredPipeline& pipeline = pipelines.try_emplace(name, name).first->second;
      PipelineState& merged = pipeline.state_;
      const bool was_paused = merged.is_paused;
      const std::optional<double> rate = merged.sample_rate;
      std::set<std::string> routes(std::from_range, merged.routes);
      routes.insert_range(state.routes);
      if (pipeline.tables_.empty() || state.last_error_ms > merged.last_error_ms) merged = state;
      merged.routes.assign_range(routes);
      merged.is_paused = was_paused || state.is_paused;
      merged.sample_rate = rate ? rate : state.sample_rate;
      pipeline.tables_.push_back(table);
    }
  }
  return pipelines;
}

void StoredPipeline::Change(const std::function<void(const table::Table&, table::Change&)>& edit) {
  std::vector<table::Proposal> proposals;
  for (const auto& table : tables_) {
    proposals.emplace_back(table.get(), [&] {
      table::Change change{.metadata = table->metadata()};
      PipelineState::Edit(change.metadata.properties, name_, [](PipelineState& state) { ++state.revision; });
      edit(*table, change);
      return change;
    });
  }
  // A mirror must not find only some of its tables ordered. It watches the first, so that one goes last if it has to.
  if (state_.postgres) {
    std::ranges::reverse(proposals);
    table::Commit(proposals);
  } else {
    for (const table::Proposal& one : proposals) table::Commit({&one, 1});
  }
}

void StoredPipeline::Order(const std::function<void(PipelineState&)>& edit) {
  Change([&](const table::Table&, table::Change& change) {
    PipelineState::Edit(change.metadata.properties, name_, edit);
  });
}

void StoredPipeline::SetPaused(bool is_paused) {
  Order([&](PipelineState& state) {
    state.is_paused = is_paused;
    state.has_failed &= is_paused;
  });
}

// Another pipeline may write other columns of the table from the same topic.
bool StoredPipeline::Owns(const std::string& key) const {
  const std::string suffix = SuffixOfKey(key);
  return std::ranges::any_of(
      state_.routes, [&](const std::string& route) { return suffix == route || suffix == PositionKeyOf(route); });
}

table::Positions StoredPipeline::Known() const {
  table::Positions known;
  for (const auto& table : tables_) known.merge(PositionsIfAny(*table));
  return known;
}

Offsets StoredPipeline::NextOffsets(Cluster& cluster, const Topics& topics) const {
  const std::map<std::string, Partition> partitions = PartitionsByStream(cluster, topics, Known());
  Offsets offsets;
  for (const auto& table : tables_) {
    for (const auto& [key, position] : PositionsIfAny(*table)) {
      const auto partition = partitions.find(StreamOfKey(key));
      if (partition == partitions.end() || IsVoucherKey(key) || !Owns(key)) continue;
      int64_t& least = offsets.try_emplace(partition->second, INT64_MAX).first->second;
      least = std::min(least, position.at("offset").get<int64_t>());
    }
  }
  return offsets;
}

void StoredPipeline::Seek(Cluster& cluster, const Topics& topics, const Offsets& offsets, bool is_forward_only) {
  const table::Positions known = Known();
  Change([&](const table::Table& table, table::Change& change) {
    table::Positions stored = PositionsToChange(table, change);
    // A table gets a position in each partition of the topics that it has read, under whatever id they had then.
    std::map<std::string, std::set<std::string>> suffixes_of_topic;
    for (const auto& [key, position] : stored) {
      if (const auto partition = PartitionAt(position); partition && Owns(key))
        suffixes_of_topic[partition->topic].insert(SuffixOfKey(key));
    }
    for (const auto& [partition, offset] : offsets) {
      std::set<std::string>& suffixes = suffixes_of_topic[partition.topic];
      // Vouchers move the tables that have no position, or do not exist yet.
      if (&table == tables_[0].get() || change.forgets_positions) suffixes.insert_range(state_.routes);
      for (const std::string& suffix : suffixes) {
        const std::string key = cluster.StreamOf(partition, topics.at(partition.topic), known) + suffix;
        if (is_forward_only && !stored[key].is_null() && stored[key].at("offset") > offset) continue;
        change.advances.push_back({key, stored[key], Progress{.offset = offset}.ToPosition(partition)});
      }
    }
    PipelineState::Edit(change.metadata.properties, name_, [](PipelineState& state) { state.has_failed = false; });
  });
}

void StoredPipeline::Resnapshot(const std::set<catalog::TableName>& names) {
  Change([&](const table::Table& table, table::Change& change) {
    PipelineState::Edit(change.metadata.properties, name_, [&](PipelineState& state) {
      state.needs_copy |= names.contains(table.name());
      state.has_failed = false;
    });
  });
}

std::optional<postgres::Moment> StoredPipeline::Mirrored() const {
  std::optional<postgres::Moment> least;
  for (const auto& table : tables_) {
    for (const auto& [key, position] : PositionsIfAny(*table)) {
      if (postgres::IsStream(key) && (!least || position.at("offset") < least->lsn))
        least = postgres::Moment::At(position);
    }
  }
  return least;
}

void StoredPipeline::Drop() {
  Change([&](const table::Table& table, table::Change& change) {
    PipelineState::Remove(change.metadata.properties, name_);
    const auto others = PipelineState::AllIn(change.metadata.properties);
    for (const auto& [key, position] : PositionsToChange(table, change)) {
      const auto partition = PartitionAt(position);
      const auto reads_it = [&](const PipelineState& state) {
        return partition && state.kafka && state.kafka->Reads(partition->topic);
      };
      const bool is_shared =
          PositionKeyOf(key) == StreamOfKey(key) && std::ranges::any_of(others | std::views::values, reads_it);
      if (postgres::IsStream(key) ? state_.postgres.has_value() : reads_it(state_) && Owns(key) && !is_shared)
        change.advances.push_back({key, position, Json()});
    }
  });
}

std::vector<std::string> PauseServices(table::Change& rollback) {
  std::vector<std::string> names;
  for (const auto& [name, before] : PipelineState::AllIn(rollback.metadata.properties)) {
    if (!before.is_service) continue;
    PipelineState::Edit(rollback.metadata.properties, names.emplace_back(name), [](PipelineState& state) {
      ++state.revision;
      state.is_paused = true;
    });
  }
  return names;
}

std::optional<std::string> WhyNotReplayable(const table::Table& table, const table::Advance& rewound,
                                            const std::function<Cluster*(const std::string& topic)>& cluster_of) {
  const std::string stream = StreamOfKey(rewound.source);
  const auto partition = PartitionAt(rewound.from);
  const std::string name = partition ? partition->ToString() : stream;
  if (IsVoucherKey(rewound.source)) {
    if (!rewound.to.is_null() || !SuffixOfKey(rewound.source).contains('{')) return std::nullopt;
    return fmt::format("{}, which its pipeline would not read again for this table alone", name);
  }
  std::string gone = fmt::format("{}, which cannot give them again", name);
  if (!partition) {
    if (stream.starts_with("table:") || FileSource::CanReplay(table.environment().store, stream, rewound.from))
      return std::nullopt;
    return gone;
  }
  Cluster* cluster = cluster_of(partition->topic);
  const Topics topics = cluster ? cluster->Describe({partition->topic}) : Topics();
  if (topics.empty() || cluster->StreamOf(*partition, topics.begin()->second, {{stream, rewound.from}}) != stream)
    return gone;
  const int64_t offset = rewound.to.is_null() ? 0 : rewound.to.at("offset").get<int64_t>();
  return cluster->Beginnings(topics).at(*partition) <= offset ? std::nullopt : std::optional(gone);
}

}  // namespace meltrun::ingest
