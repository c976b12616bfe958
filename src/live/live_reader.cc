#include "live/live_reader.h"

#include "table/commit/positions.h"

namespace meltrun::live {
namespace {

// After this many races in one statement, a writer that is part of another is left out.
constexpr int kRacesMax = 12;

// How a tail relates to a snapshot.
enum class Fit {
  kApplies,
  kIsCommitted,  // The snapshot has all of the tail.
  kMisfits,      // One of the two is out of date.
};

Fit FitOf(const table::Tail& tail, const table::Table& table) {
  const int64_t sequence_number = table.current_snapshot() ? table.current_snapshot()->sequence_number : 0;
  if (sequence_number < tail.sequence_number) return Fit::kMisfits;
  if (tail.id == 0 && tail.advances.empty()) return Fit::kIsCommitted;
  // Without positions, only the snapshot that the writer knows is sure to lack the changes.
  if (tail.advances.empty()) return sequence_number == tail.sequence_number ? Fit::kApplies : Fit::kMisfits;
  table::Positions stored = PositionsUnlessLost(table).value_or(table::Positions());
  const auto is_at = [&](Json table::Advance::* end) {
    return std::ranges::all_of(tail.advances,
                               [&](const table::Advance& one) { return stored[one.source] == one.*end; });
  };
  if (is_at(&table::Advance::from)) return tail.id == 0 ? Fit::kIsCommitted : Fit::kApplies;
  return is_at(&table::Advance::to) ? Fit::kIsCommitted : Fit::kMisfits;
}

// Two writers may have read the same records, as after a rebalance.
bool Overlap(const table::Tail& one, const table::Tail& other) {
  return std::ranges::any_of(one.advances, [&](const table::Advance& advance) {
    return std::ranges::contains(other.advances, advance.source, &table::Advance::source);
  });
}

std::string StaleNotice(const table::Table& table, const std::string& pipeline, const std::string& excuse) {
  const int64_t commit_ms = ingest::LastCommitMs(table, pipeline).value_or(table.metadata().last_updated_ms);
  const Millis age(std::max<int64_t>(0, table.environment().clock.NowMs() - commit_ms));
  return fmt::format("pipeline {} {}, so its rows in {} are as of its last commit, {} ago", pipeline, excuse,
                     table.name().ToString(), FormatDuration(std::chrono::floor<std::chrono::seconds>(age)));
}

}  // namespace

void LiveReader::Bind(table::ReadMode mode, const std::function<void()>& bind) {
  statement_ = {.mode = mode, .start_ms = environment_.clock.NowMs()};
  if (mode.syncs)
    statement_.syncer = std::make_unique<Syncer>(directory_, environment_.clock, /*commits=*/!mode.is_live);
  try {
    Repeat(bind);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kNotFound || !AwaitNewTables()) throw;
    Repeat(bind);
  }
  std::ranges::for_each(std::exchange(statement_.notices, {}), notify_);
}

// The caller may have wrapped the error that StartOver throws, so a flag tells it from others.
void LiveReader::Repeat(const std::function<void()>& attempt) {
  for (;;) {
    try {
      statement_.notices.clear();
      return attempt();
    } catch (const std::exception&) {
      if (!std::exchange(statement_.must_repeat, false) || moment_.is_final) throw;
    }
  }
}

// Returns false if no pipeline can have created a table.
bool LiveReader::AwaitNewTables() {
  if (!statement_.mode.is_live && !statement_.mode.syncs) return false;
  const std::vector<Writer> writers = directory_.All();
  const int64_t deadline_ms = environment_.clock.NowMs() + (statement_.mode.syncs ? kSyncWaitMax : kPatience).count();
  const Request request{statement_.mode.syncs ? Request::Want::kSync : Request::Want::kCatchUp};
  ForEachWaiting(writers.size(),
                 [&](size_t i) { AwaitDemand(writers[i], request, "", environment_.clock, deadline_ms); });
  return !writers.empty();
}

void LiveReader::Pin(bool lasts) {
  const std::scoped_lock lock(mutex_);
  moment_ = {};
  Repeat([&] {
    moment_ = {.load = environment_.catalog.Pin(lasts), .mode = statement_.mode};
    if (lasts) LoadAllNow();
  });
  moment_.is_final = lasts;
}

// A writer forgets a cut within seconds, so a transaction takes all the tails at its start.
void LiveReader::LoadAllNow() {
  if ((!statement_.mode.is_live && !statement_.mode.syncs) || directory_.All().empty()) return;
  for (const catalog::TableName& name : environment_.catalog.VisibleTables([](const Error&) {})) {
    try {
      if (!HeldTable::Of(*Committed(name))) Live(name);
    } catch (const Error&) {
      // Any other error comes again if a statement reads the table.
      if (statement_.must_repeat) throw;
    }
  }
}

table::LiveTable LiveReader::LoadAlone(const catalog::TableName& name, table::ReadMode mode) {
  table::LiveTable table;
  Bind(mode, [&] {
    Pin(/*lasts=*/false);
    table = Load(name);
  });
  return table;
}

table::LiveTable LiveReader::LoadCommitted(const catalog::TableName& name) {
  const std::scoped_lock lock(mutex_);
  return {Committed(name)};
}

table::LiveTable LiveReader::Load(const catalog::TableName& name) {
  const std::scoped_lock lock(mutex_);
  if ((statement_.mode.is_live && !moment_.mode.is_live) || (statement_.mode.syncs && !moment_.mode.syncs))
    throw Error("the transaction has read tables already, so it cannot get later rows",
                "Set live and sync before BEGIN.");
  if (const TablePtr table = AtMomentOfHold(name)) return {table};
  const Loaded& loaded = Live(name);
  if (!statement_.mode.is_live) return {Committed(name)};
  for (const auto& [pipeline, excuse] : loaded.excuses) {
    if (statement_.mode.syncs) throw CannotSync(pipeline, excuse);
    statement_.notices.insert(StaleNotice(*loaded.table.table, pipeline, excuse));
  }
  if (!statement_.mode.syncs) statement_.notices.insert_range(loaded.notices);
  return loaded.table;
}

// Returns null unless the table is of a mirror, and the statement reads a held table of that.
LiveReader::TablePtr LiveReader::AtMomentOfHold(const catalog::TableName& name) {
  for (const catalog::TableName& held : std::set(statement_.held_names)) NoteHold(held);
  NoteHold(name);
  const TablePtr table = Committed(name);
  for (const auto& [pipeline, state] : PipelinesOf(*table)) {
    if (state.is_mirror) moment_.read_mirrors.insert(pipeline);
    if (const auto held = moment_.holds.find(pipeline); held != moment_.holds.end()) {
      statement_.notices.insert(held->second.Notice());
      return held->second.AtMoment(table);
    }
  }
  return nullptr;
}

// Makes the table's hold, if it has one, decide the moment at which its mirror is read, unless an earlier hold does.
void LiveReader::NoteHold(const catalog::TableName& name) {
  const std::optional<HeldTable> held = HeldTable::Of(*Committed(name));
  if (!held) return;
  if (statement_.mode.syncs) {
    const bool may_end = held->hold.kind != ingest::Hold::Kind::kStopped && !moment_.is_final &&
                         environment_.clock.NowMs() < statement_.start_ms + kSyncWaitMax.count();
    if (!may_end || directory_.All().empty())
      throw Error(fmt::format("cannot sync, as {} {}", name.ToString(), held->hold.ToString()),
                  "Leave out --sync to read what there is. " + held->hold.remedy);
    environment_.clock.Sleep(Millis(100));
    StartOver();
  }
  const auto earliest = moment_.holds.find(held->pipeline);
  if (earliest != moment_.holds.end() && earliest->second.hold.moment <= held->hold.moment) return;
  statement_.held_names.insert(name);
  if (moment_.read_mirrors.contains(held->pipeline)) {
    if (!moment_.is_final) StartOver();
    throw Error(fmt::format("{} {}, and the transaction has read later rows of its pipeline", name.ToString(),
                            held->hold.ToString()),
                "Begin the transaction again, and read that table first.");
  }
  moment_.holds.insert_or_assign(held->pipeline, *held);
}

int64_t LiveReader::kept_bytes() const {
  constexpr int64_t kForEachSnapshot = 3 * kKiB;
  constexpr int64_t kForEachTable = 32 * kKiB;
  int64_t bytes = 0;
  for (const Kept& kept : kept_ | std::views::values) {
    bytes += kForEachTable + kept.tails.bytes();
    if (kept.version) bytes += kForEachSnapshot * std::ssize(kept.version->metadata->snapshots);
  }
  return bytes;
}

// Parsing a thousand snapshots can take longer than a query, so the versions that were used last are kept.
LiveReader::Kept& LiveReader::Keep(const catalog::TableName& name) {
  Kept& kept = kept_[name];
  kept.used = ++uses_;
  while (kept_.size() > 1 && kept_bytes() > bytes_max_)
    kept_.erase(std::ranges::min_element(kept_, {}, [](const auto& one) { return one.second.used; }));
  return kept;
}

LiveReader::TablePtr LiveReader::Committed(const catalog::TableName& name) {
  TablePtr& table = moment_.committed[name];
  if (table) return table;
  std::optional<catalog::TableVersion>& version = Keep(name).version;
  version = moment_.load(name, version);
  if (!version && moment_.is_final && environment_.catalog.Load(name, std::nullopt))
    throw Error(fmt::format("table {} has been created since the transaction began", name.ToString()),
                "Begin the transaction again.");
  if (!version) throw table::NoSuchTable(environment_.catalog, name);
  return table = std::make_shared<const table::Table>(environment_, name, version);
}

// A mirror that is being dropped may still run, and be named by only some of its tables. The others must get its tails
// too, so a table that some mirror has written and that names none is taken for one of each mirror in the statement.
LiveReader::Pipelines LiveReader::PipelinesFor(const table::Table& table) {
  const auto may_belong = [](const table::Table& one, const ingest::PipelineState& mirror) {
    return ingest::IsMirrorOf(one.metadata().properties, mirror.source_kind) && PipelinesOf(one).empty();
  };
  Pipelines pipelines = PipelinesOf(table);
  for (const auto& [name, state] : pipelines) {
    if (!state.is_mirror || !statement_.mirrors.emplace(name, state).second || moment_.is_final) continue;
    const auto was_missed = [&](const Loaded& earlier) { return may_belong(*earlier.table.table, state); };
    if (std::ranges::any_of(moment_.live | std::views::values, was_missed)) StartOver();
  }
  if (!pipelines.empty()) return pipelines;
  for (const auto& [name, state] : statement_.mirrors) {
    if (may_belong(table, state)) pipelines[name].is_mirror = true;
  }
  return pipelines;
}

const LiveReader::Loaded& LiveReader::Live(const catalog::TableName& name) {
  if (const auto found = moment_.live.find(name); found != moment_.live.end()) return found->second;
  const TablePtr table = Committed(name);
  const Pipelines pipelines = statement_.mode.is_live || statement_.mode.syncs ? PipelinesFor(*table) : Pipelines();
  // In a transaction, this fails the statement: the table's pipeline had not been synced at its start.
  if (statement_.syncer && statement_.syncer->Sync(*table, pipelines) && !(moment_.is_final && pipelines.empty()))
    StartOver();
  return moment_.live[name] =
             statement_.mode.is_live && !pipelines.empty() ? WithTails(table, pipelines) : Loaded{{table}};
}

LiveReader::Loaded LiveReader::WithTails(const TablePtr& table, const Pipelines& pipelines) {
  Loaded loaded;
  std::vector<Offer> offers;
  for (const auto& [pipeline, state] : pipelines) TakeOffers(*table, pipeline, state, offers, loaded);
  std::optional<table::LiveTable> applied;
  try {
    applied = Keep(table->name()).tails.Apply(table, offers);
  } catch (const Error& error) {
    // Cleaning may have removed the snapshot's files. Or the pipeline's own commit will fail too, and say why.
    if (error.kind() == ErrorKind::kOutage) throw;
  }
  if (!applied) NoteMisfit(*table, offers[0].writer, offers[0].cut_id);
  loaded.table = *std::move(applied);
  return loaded;
}

LiveReader::Replies LiveReader::AskPipeline(const table::Table& table, const std::string& pipeline) {
  Replies replies;
  AskWriters(table, pipeline, directory_.Local(), replies);
  const auto shares = replies | std::views::values | std::views::transform(&Answer::share);
  if (!IsWhole(std::ranges::fold_left(shares, 0.0, std::plus())))
    AskWriters(table, pipeline, directory_.Remote(), replies);
  return replies;
}

// Asks those of `writers` that run the pipeline and are not among the replies yet.
void LiveReader::AskWriters(const table::Table& table, const std::string& pipeline, std::vector<Writer> writers,
                            Replies& replies) {
  const size_t first = replies.size();
  std::vector<Request> requests;
  for (Writer& writer : writers) {
    if (writer.pipeline_key != PipelineKey(pipeline) ||
        std::ranges::contains(replies | std::views::keys, writer.id, &Writer::id))
      continue;
    Request& request = requests.emplace_back(Keep(table.name()).tails.RequestFor(table, writer.id));
    request.patience = std::max(kPatience - statement_.lost_time, Millis(50));
    request.cut_id = moment_.cut_ids[writer.id];
    request.after_cut_id = statement_.misfit_cut_ids[writer.id];
    replies.emplace_back(std::move(writer), Answer());
  }
  const int64_t start_ms = environment_.clock.NowMs();
  ForEachWaiting(requests.size(), [&](size_t i) {
    auto& [writer, answer] = replies[first + i];
    const auto shunned = statement_.shunned.find(writer.id);
    answer = shunned != statement_.shunned.end()
                 ? Answer{shunned->second}
                 : writer.Ask(requests[i], table.metadata().uuid, statement_.mode.syncs ? kSyncGrace : kGrace);
  });
  for (const auto& [writer, answer] : replies | std::views::drop(first)) {
    using enum Answer::Status;
    if (answer.status == kDone) moment_.cut_ids[writer.id] = answer.cut_id;
    if (answer.status != kSilent && answer.status != kBusy) continue;
    if (statement_.shunned.emplace(writer.id, answer.status).second)
      statement_.lost_time += Millis(environment_.clock.NowMs() - start_ms);
  }
}

// Adds the tails of one pipeline to `offers`, and notes in `loaded` what is missing.
void LiveReader::TakeOffers(const table::Table& table, const std::string& pipeline, const ingest::PipelineState& state,
                            std::vector<Offer>& offers, Loaded& loaded) {
  using enum Answer::Status;
  Replies replies = AskPipeline(table, pipeline);
  Answer::Status best = kGone;
  for (const Answer& answer : replies | std::views::values) best = std::max(best, answer.status);
  // The table was only guessed to be this mirror's, and the mirror denies it.
  if (state.is_mirror && state.source_kind.empty() && best == kForeign) return;
  if (state.is_mirror) {
    const auto done = std::ranges::find(replies, kDone, [](const auto& reply) { return reply.second.status; });
    const std::string& id =
        moment_.mirror_writers.try_emplace(pipeline, done == replies.end() ? "" : done->first.id).first->second;
    std::erase_if(replies, [&](const auto& reply) { return reply.first.id != id; });
    if (id.empty() && best == kDone) best = kBusy;
    // Its other tables have their tails already.
    if (!id.empty() && (replies.empty() || replies[0].second.status != kDone)) {
      if (++statement_.races > kRacesMax) Shun(id);
      StartOver();
    }
  }

  double share = 0;
  for (auto& [writer, answer] : replies) {
    if (answer.status == kExpired) NoteMisfit(table, writer, 0);
    if (answer.lag > Millis(0))
      loaded.notices.push_back(fmt::format("pipeline {} is {} behind its source", pipeline,
                                           FormatDuration(std::chrono::floor<std::chrono::seconds>(answer.lag))));
    if (answer.page) {
      const table::Tail& tail = answer.page->tail;
      const Fit fit = FitOf(tail, table);
      if (fit == Fit::kMisfits) NoteMisfit(table, writer, answer.cut_id);
      if (std::ranges::any_of(offers, [&](const Offer& other) { return Overlap(tail, other.page.tail); })) continue;
      if (fit == Fit::kApplies) {
        RequireRoom(table, writer, answer.page->total_bytes);
        offers.push_back({writer, answer.cut_id, *std::move(answer.page)});
      }
    } else if (state.is_mirror && statement_.misfits[writer.id + table.metadata_location()] < 2) {
      // Either the table is newer than the cut, or the mirror no longer has it.
      NoteMisfit(table, writer, answer.cut_id);
    }
    share += answer.share;
  }
  if ((state.is_live || best > kForeign) && !IsWhole(share) && best != kNotLive)
    loaded.excuses[pipeline] = Excuse(best, state);
}

// Tails that this reader has no memory for are committed instead.
void LiveReader::RequireRoom(const table::Table& table, const Writer& writer, int64_t bytes) {
  const Millis patience = statement_.mode.syncs ? kSyncWaitMax : std::chrono::seconds(10);
  moment_.tail_bytes += bytes;
  if (moment_.tail_bytes <= bytes_max_) return;
  if (++statement_.races > kRacesMax || ++statement_.commits_asked[writer.id] > 2) Shun(writer.id);
  const Answer answer = AwaitDemand(writer, {Request::Want::kCommit, table.name()}, table.metadata().uuid,
                                    environment_.clock, environment_.clock.NowMs() + patience.count());
  if (answer.status != Answer::Status::kDone) Shun(writer.id);
  StartOver();
}

// At first the reader's snapshot is taken to be out of date. If that stays the same, the writer's cut may be. If a new
// cut does not fit either, the table has left the writer behind, as after a rollback.
void LiveReader::NoteMisfit(const table::Table& table, const Writer& writer, int64_t cut_id) {
  const int count = ++statement_.misfits[writer.id + table.metadata_location()];
  if (count > 2 || ++statement_.races > kRacesMax) Shun(writer.id);
  if (count == 2) statement_.misfit_cut_ids[writer.id] = cut_id;
  StartOver();
}

void LiveReader::Shun(const std::string& writer_id) {
  statement_.shunned[writer_id] = Answer::Status::kBusy;
  StartOver();
}

void LiveReader::StartOver() {
  statement_.must_repeat = true;
  throw Error("a pipeline has committed since the transaction began, and no longer has the rows of that moment",
              "Begin the transaction again.");
}

}  // namespace meltrun::live
