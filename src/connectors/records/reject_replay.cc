#include "connectors/records/reject_replay.h"

#include "base/hash.h"
#include "connectors/records/messages.h"
#include "connectors/records/newer_changes.h"
#include "connectors/records/replay_mark.h"
#include "table/commit/commit.h"

namespace meltrun::ingest {
namespace {

// A block of one record, which is kept without the rest of the block that it came in.
class LoneRecord final : public Messages {
 public:
  LoneRecord(const Block& block, uint32_t record) {
    stream = block.stream;
    topic = block.topic;
    partition = block.partition;
    has_sibling_partitions = block.has_sibling_partitions;
    location = block.location;
    folder_columns = block.folder_columns;
    csv = block.csv;
    if (block.rows) rows = TakeRows(block.rows, std::array{static_cast<int32_t>(record)});
    resumes = true;
    Add(block.records[record]);
  }
  // `position` is the table's in the stream.
  LoneRecord(const Reject& reject, const std::string& stream_name, const Json& position) {
    stream = stream_name;
    if (reject.id.stream.is_topic()) topic = reject.id.stream.name;
    if (!reject.id.stream.is_topic() && !reject.id.stream.is_pipe()) location = position.value("path", stream);
    partition = static_cast<int>(reject.id.stream.partition);
    has_sibling_partitions = position.value("partitions", 0) > 1;
    resumes = true;
    Add({reject.value, reject.id.offset, reject.key, reject.headers, reject.timestamp_ms});
  }

  Json PositionAfter(size_t /*count*/) const override { return {}; }
  int64_t ReachOf(const Json& /*position*/) const override { return 0; }
  std::string PlaceOf(size_t /*record*/) const override { return "the record"; }
};

constexpr std::array<uint32_t, 1> kLoneRecord = {0};

std::string WhyKept(NewerChanges::Verdict verdict) {
  using enum NewerChanges::Verdict;
  switch (verdict) {
    case kSourceIsGone:
      return "it might overwrite a newer row, as the source no longer has all that the table took after it";
    case kUndecodable:
      return "it might overwrite a newer row, as a record that the table took after it does not decode with these "
             "options";
    case kUnordered: return "its key has another change, of which it is not known whether that is newer";
    default: return "its key has a newer change, which it cannot be put before";
  }
}

// Replays the rejects of one route, in rounds of as many as fit in memory.
class Replay {
 public:
  Replay(const table::Environment& environment, std::string pipeline, const RecordConnector& connector,
         RecordRoute route, const catalog::TableName& name, ReplayReport& report)
      : environment_(environment),
        pipeline_(std::move(pipeline)),
        connector_(connector),
        route_(std::move(route)),
        report_(report),
        table_(environment, name),
        rejects_(environment, RejectsNameOf(name)) {}

  void Run() {
    RemoveResolved();
    std::vector<Entry*> waiting = ListRejects();
    std::ranges::stable_sort(waiting, {}, [](const Entry* entry) { return entry->id->rejected_us; });
    for (std::span rest(waiting); !rest.empty();) {
      size_t count = 0;
      for (int64_t bytes = 0; count < rest.size() && bytes < environment_.memory_bytes / 8;)
        bytes += rest[count++]->bytes;
      RunRound(rest.first(count));
      rest = rest.subspan(count);
    }
  }

 private:
  enum class State { kRejected, kApplied, kSuperseded };
  struct Entry {
    const RejectId* id = nullptr;
    int64_t timestamp_ms = -1;
    std::optional<uint64_t> value_hash;
    int64_t bytes = 0;  // About what it takes to hold and decode.
    State state = State::kRejected;
    std::unique_ptr<const Block> block;  // Set while it is a candidate of the present round.
  };

  std::unique_ptr<Rereader> NewRereader() const {
    return std::make_unique<Rereader>(environment_, pipeline_, connector_, route_, table_.name());
  }

  void Keep(Entry& entry, std::string reason) {
    entry.block.reset();
    report_.kept[*entry.id] = std::move(reason);
  }

  // Removes from the rejects those that are applied, also by a replay that has crashed, and those that are superseded.
  void RemoveResolved() {
    rejects_.Refresh();
    RemoveRejects(rejects_, [&](const RejectId& id) {
      const auto entry = entries_.find(id);
      return mark_.Covers(id) || (entry != entries_.end() && entry->second.state == State::kSuperseded);
    });
    if (std::exchange(mark_.ranges, {}).empty()) return;
    table_.Refresh();
    table::Commit(table_, [&]() -> std::optional<table::Change> {
      table::Change change{.metadata = table_.metadata()};
      if (ReplayMark::In(change.metadata.properties).number != mark_.number) return std::nullopt;
      mark_.Store(change.metadata.properties);
      return change;
    });
  }

  // Returns the rejects that are this route's.
  std::vector<Entry*> ListRejects() {
    const std::unique_ptr<Rereader> rereader = NewRereader();
    for (const auto& [stream, position] : rereader->positions())
      streams_[StreamLabel::Of(stream, position)] = {stream, position};
    ScanRejects(rejects_, "", [&](const BatchPtr& rows) {
      for (int64_t row = 0; row < rows->num_rows(); ++row) {
        const Reject reject = Reject::At(*rows, row);
        auto& [id, entry] = *entries_.try_emplace(reject.id).first;
        entry = {&id, reject.timestamp_ms, std::nullopt, 8 * kKiB + 3 * std::ssize(reject.value)};
        if (reject.has_bytes()) entry.value_hash = Hash64(reject.value);
        mark_.until_us = std::max(mark_.until_us, id.rejected_us);
      }
    });
    std::vector<Entry*> own;
    for (auto& [id, entry] : entries_) {
      if (!connector_.Reads(id.stream) || (id.stream.is_topic() && !route_.TakesTopic(id.stream.name))) continue;
      const auto stream = streams_.find(id.stream);
      if (stream == streams_.end()) {
        report_.kept.try_emplace(id,
                                 "the table has no position in its source, which was replaced or is yet to be read");
      } else if (id.offset >= OffsetOf(stream->second.second) && !id.stream.is_pipe()) {
        Keep(entry, "the table has not come that far, so the pipeline will try it again");
      } else {
        own.push_back(&entry);
      }
    }
    return own;
  }

  // The reject that a record of the source is, or null. Another record may have come to have a reject's offset.
  Entry* Find(const Block& block, const Record& record) {
    const StreamLabel stream = StreamLabel::Of(block);
    const auto first = entries_.lower_bound({stream, record.offset, INT64_MIN});
    for (auto& [id, entry] : std::ranges::subrange(first, entries_.end())) {
      if (id.offset != record.offset || id.stream != stream) break;
      const bool has_its_value = !entry.value_hash || block.rows || entry.value_hash == Hash64(record.value);
      if (has_its_value && entry.timestamp_ms == std::max<int64_t>(record.timestamp_ms, -1)) return &entry;
    }
    return nullptr;
  }

  // Whether the stored bytes are all there is to the record. A row of CSV needs its header, one of Parquet is stored as
  // JSON, and the folders of a file may add columns.
  bool IsSelfContained(const Reject& reject) const {
    if (!reject.has_bytes()) return false;
    return reject.id.stream.is_topic() ||
           (reject.value.starts_with('{') && reject.place.contains(" line ") &&
            route_.decode.format != InputFormat::kCsv && !reject.id.stream.name.contains('='));
  }

  // Gives each entry its block, or keeps it.
  void Fetch(std::span<Entry* const> round, bool needs_source) {
    std::set<const Entry*> missing(std::from_range, round);
    if (!needs_source) {
      ScanRejects(rejects_, "", [&](const BatchPtr& rows) {
        for (int64_t row = 0; row < rows->num_rows(); ++row) {
          const Reject reject = Reject::At(*rows, row);
          const auto entry = entries_.find(reject.id);
          if (entry == entries_.end() || !IsSelfContained(reject) || missing.erase(&entry->second) == 0) continue;
          const auto& [stream, position] = streams_.at(reject.id.stream);
          entry->second.block = std::make_unique<LoneRecord>(reject, stream, position);
        }
      });
    }
    std::set<StreamLabel> streams;
    int64_t from_ms = INT64_MAX;
    for (const Entry* entry : missing) {
      streams.insert(entry->id->stream);
      from_ms = std::min(from_ms, entry->timestamp_ms);
    }
    const auto visit = [&](const Block& block, std::span<const uint32_t> records) {
      for (const uint32_t record : records) {
        Entry* entry = Find(block, block.records[record]);
        if (missing.erase(entry) > 0) entry->block = std::make_unique<LoneRecord>(block, record);
      }
      return !missing.empty();
    };
    const auto wants = [&](const StreamLabel& stream) { return streams.contains(stream); };
    if (!missing.empty()) NewRereader()->Read({.from_ms = from_ms, .wants = wants, .visit = visit});
    for (Entry* entry : round) {
      if (entry->block) continue;
      Keep(*entry, !entry->value_hash ? "it was stored without its values, and the source no longer has it"
                   : needs_source     ? WhyKept(NewerChanges::Verdict::kSourceIsGone)
                                      : "it can only be decoded within its file, which is gone or has changed");
    }
  }

  void RunRound(std::span<Entry* const> round) {
    std::vector<std::string> key = table::KeyColumns(table_.metadata());
    if (route_.write.merge.keeps_periods()) std::erase(key, table::kValidToColumn);
    // With a version column, the order of arrival does not matter.
    const bool needs_order = !key.empty() && route_.write.merge.version_column.empty() && !route_.transforms.tiles &&
                             route_.decode.write_mode != WriteMode::kAppend;
    Fetch(round, /*needs_source=*/needs_order);
    const auto candidates = round | std::views::filter([](const Entry* entry) { return entry->block != nullptr; });
    NewerChanges newer(key, [&](const Block& block, const Record& record) {
      const Entry* entry = Find(block, record);
      return entry != nullptr && entry->state != State::kApplied;
    });
    if (needs_order) {
      const std::unique_ptr<Rereader> rereader = NewRereader();
      for (Entry* entry : auto(candidates)) {
        if (const auto changes = rereader->Decode(*entry->block, kLoneRecord)) {
          newer.Watch(*entry->block, *changes);
        } else {
          Keep(*entry, std::string(changes.error().reason()));
        }
      }
    }
    // A running pipeline may commit newer changes meanwhile, but each search has less to read than the one before.
    constexpr int kAttemptsMax = 20;
    for (int attempt = 1;; ++attempt) {
      std::vector<Entry*> chosen(std::from_range, auto(candidates));
      std::optional<table::Positions> searched;
      if (needs_order && !chosen.empty()) searched = LeaveOutOverwritten(newer, chosen);
      try {
        Apply(chosen, searched);
        break;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kOvertaken || attempt == kAttemptsMax) throw;
      }
    }
    for (Entry* entry : round) {
      entry->block.reset();
      report_.applied += entry->state == State::kApplied ? 1 : 0;
      report_.superseded += entry->state == State::kSuperseded ? 1 : 0;
      if (entry->state != State::kRejected) report_.kept.erase(*entry->id);
    }
    RemoveResolved();
  }

  // Removes the entries whose keys may have newer changes. Returns the table's positions that this holds for.
  table::Positions LeaveOutOverwritten(NewerChanges& newer, std::vector<Entry*>& chosen) {
    const std::unique_ptr<Rereader> rereader = NewRereader();
    newer.Search(*rereader);
    std::erase_if(chosen, [&](Entry* entry) {
      const NewerChanges::Verdict verdict = newer.VerdictOn(*entry->block);
      if (verdict == NewerChanges::Verdict::kNone) return false;
      // A history would lack the version.
      if (verdict == NewerChanges::Verdict::kSuperseded && !route_.write.merge.keeps_periods())
        entry->state = State::kSuperseded;
      report_.kept[*entry->id] = WhyKept(verdict);
      return true;
    });
    return StoredPositions(rereader->table());
  }

  // Commits the entries that decode. Throws ErrorKind::kOvertaken if the table's positions are not those `searched`.
  void Apply(std::vector<Entry*> chosen, const std::optional<table::Positions>& searched) {
    if (chosen.empty()) return;
    RecordRoute route = ForReplay(route_);
    route.decode.notify = route_.decode.notify;
    DestinationSet destinations(environment_, pipeline_, {route});
    Destination& destination = destinations.Open(0, table_.name());
    TableDecoder decoder(destinations, destination, route);
    std::erase_if(chosen, [&](Entry* entry) {
      const Block& block = *entry->block;
      TableDecoder::Plan plan = decoder.Prepare(block, kLoneRecord, decoder.LayoutFor(block), std::nullopt);
      Report counts;
      const std::optional<BadRecord> bad = plan.failure ? plan.failure : decoder.Apply(block, std::move(plan), counts);
      if (bad) report_.kept[*entry->id] = bad->error.reason();
      return bad.has_value();
    });
    const ReplayMark mark = MarkFor(chosen);
    const table::Table& table = destination.table();
    const auto store_mark = [&](iceberg::TableMetadata& next) {
      if (ReplayMark::In(table.metadata().properties).number != mark_.number)
        throw Error(fmt::format("another replay has changed {}", table.name().ToString()), "Run this one again.");
      if (searched && StoredPositions(table) != *searched)
        throw Error(fmt::format("the pipeline of {} commits too often for a replay", table.name().ToString()),
                    "Pause it for the replay.", ErrorKind::kOvertaken);
      mark.Store(next.properties);
    };
    destination.Write([&](table::TableWriter& writer) { writer.SetCommitEdit(store_mark); });
    if (chosen.empty()) return;
    destination.MarkChanged();
    try {
      destination.BeginCommit(/*threads=*/nullptr);
      destination.FinishCommit();
    } catch (const table::LostValue& lost) {
      const auto blamed = std::ranges::find_if(chosen, [&](const Entry* entry) {
        return entry->block->stream == lost.stream && entry->id->offset == lost.offset;
      });
      if (blamed == chosen.end()) throw;
      report_.kept[*(*blamed)->id] = lost.reason();
      chosen.erase(blamed);
      return Apply(std::move(chosen), searched);
    }
    mark_ = mark;
    for (Entry* entry : chosen) entry->state = State::kApplied;
  }

  ReplayMark MarkFor(const std::vector<Entry*>& applied) const {
    const std::set<const Entry*> is_applied(std::from_range, applied);
    ReplayMark mark{mark_.number + 1, mark_.until_us};
    for (bool is_in_run = false; const auto& [id, entry] : entries_) {
      if (!std::exchange(is_in_run, is_applied.contains(&entry)) || mark.ranges.back().first.stream != id.stream) {
        if (is_in_run) mark.ranges.emplace_back(id, id);
      } else if (is_in_run) {
        mark.ranges.back().second = id;
      }
    }
    return mark;
  }

  const table::Environment& environment_;
  const std::string pipeline_;
  const RecordConnector& connector_;
  const RecordRoute route_;
  ReplayReport& report_;
  table::Table table_;  // It is loaded before the rejects, so that its mark covers all that were applied before.
  table::Table rejects_;
  ReplayMark mark_ = ReplayMark::In(table_.metadata().properties);
  std::map<StreamLabel, std::pair<std::string, Json>> streams_;  // The name of each stream, and the table's position.
  std::map<RejectId, Entry> entries_;                            // All rejects of the table.
};

}  // namespace

void ReplayRejects(const table::Environment& environment, const PipelineDefinition& pipeline, const std::string& owner,
                   const catalog::TableName& table, ReplayReport& report) {
  const auto* connector = dynamic_cast<const RecordConnector*>(pipeline.connector.get());
  if (connector == nullptr) return;
  for (RecordRoute route : connector->routes()) {
    if (connector->routes().size() > 1 && (!route.table.Matches(table) || route.owner != owner)) continue;
    if (route.overwrites)
      throw Error::Usage(fmt::format("each run overwrites {}, so its rejects cannot be replayed", table.ToString()),
                         "Run the ingest again.");
    route.owner = owner;
    Replay(environment, pipeline.name, *connector, std::move(route), table, report).Run();
  }
}

}  // namespace meltrun::ingest
