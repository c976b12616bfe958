#include "connectors/postgres/mirrored_tables.h"

#include "table/commit/commit.h"

namespace meltrun::ingest::postgres {
namespace {

using Need = MirroredTable::Need;

// The name of each table's mirror, by the table's oid and its route.
std::map<std::pair<Oid, size_t>, catalog::TableName> NamesByOid(const Surveyor::Result& survey) {
  std::map<std::pair<Oid, size_t>, catalog::TableName> names;
  for (const auto& [name, mapping] : survey.mappings) names[{mapping.definition.oid, mapping.route}] = name;
  return names;
}

}  // namespace

bool MirroredTables::TryRename(const table::Table& table, const catalog::TableName& name) try {
  return table.environment().catalog.Rename(table.name(), name);
} catch (const Error& error) {
  if (error.kind() == ErrorKind::kOutage) throw;
  mirror_.NotifyOnce(fmt::format("{} will be copied, since {}", name.ToString(), error.what()));
  return false;
}

// One rename may free the name for another. Tables that have swapped their names are copied.
bool MirroredTables::Rename(const Surveyor::Result& survey) {
  const auto names = NamesByOid(survey);
  bool has_renamed = false;
  for (const auto& destination : destinations().all()) {
    const table::Table& table = destination->table();
    if (!PipelineState::In(table, destinations().pipeline())) continue;
    if (destination->StoredPosition(source_.stream).is_null() && table.current_snapshot() != nullptr) continue;
    const Oid oid = TableDefinition::In(table.metadata().properties).value_or(TableDefinition()).oid;
    const auto name = names.find({oid, destination->route_index()});
    if (name == names.end() || name->second == table.name() || !TryRename(table, name->second)) continue;
    mirror_.Notify(fmt::format("{} is called {} now, as its source has been renamed", table.name().ToString(),
                               name->second.ToString()));
    has_renamed = true;
  }
  return has_renamed;
}

// Returns null if the Iceberg table is not this pipeline's to write.
MirroredTable* MirroredTables::Open(const catalog::TableName& name, const TableMapping& mapping) {
  Destination& destination = destinations().Open(mapping.route, name);
  try {
    RequireOwnTable(destination, destinations().pipeline(), source_.stream, mapping.definition);
  } catch (const Error& error) {
    if (is_new_) throw;
    NoteForeign(name, error);
    return nullptr;
  }
  if (is_new_ && !destination.table().exists())
    At("--partition-by for " + mapping.definition.ToString(), [&] {
      iceberg::ParsePartitionSpec(destination.route().write.new_table.partition_by,
                                  mapping.OutputFor(destination.route().transforms));
    });
  // A table that keeps no old rows is copied again instead, in the background.
  if (const auto notice =
          destination.AdoptTable(/*applies_new_rules=*/destination.route().write.merge.keeps_old_rows()))
    mirror_.Notify(*notice);
  return &tables_.try_emplace(name, source_, targets_.Open(destination), mapping).first->second;
}

void MirroredTables::NoteForeign(const catalog::TableName& name, const Error& error) {
  foreign_.insert_or_assign(name, error);
  if (source_.context.follows)
    mirror_.NotifyOnce(fmt::format("{} is not mirrored yet: {}", name.ToString(), error.Explanation(". ")));
}

void MirroredTables::NoteFaults(const Surveyor::Result& survey) {
  for (const auto& [name, fault] : survey.faults) {
    Destination& destination = destinations().Open(fault.route, name);
    if (destination.table().exists() && !destination.is_announced() && !targets_.all().contains(name)) {
      NoteForeign(name, fault.error);
    } else {
      targets_.Open(destination).Stop(fault.error);
      tables_.erase(name);
    }
  }
}

void MirroredTables::Start(const Surveyor::Result& survey, std::optional<Lsn> log_from) {
  for (const auto& [name, mapping] : survey.mappings) {
    if (MirroredTable* table = Open(name, mapping)) table->Start(log_from);
  }
  NoteFaults(survey);
  Index();
  is_new_ = false;
}

// An Iceberg table is opened once in an attempt, so it takes another if one is to be renamed, has been dropped, or
// belongs to another route now.
bool MirroredTables::NeedsNewAttempt(const Surveyor::Result& survey) {
  const auto names = NamesByOid(survey);
  for (const auto& [name, table] : tables_) {
    const auto now = names.find({table.definition().oid, table.mapping().route});
    if (now != names.end() && now->second != name && table.target().has_table()) return true;
  }
  for (const auto& [name, target] : targets_.all()) {
    const auto now = survey.mappings.find(name);
    if (now != survey.mappings.end() && now->second.route != target.destination().route_index()) return true;
  }
  const auto is_wanted = [&](const catalog::TableName& name) {
    return survey.mappings.contains(name) || survey.faults.contains(name);
  };
  const auto is_gone = [&](const catalog::TableName& name) {
    return !source_.context.environment.catalog.Load(name, destinations().Find(name)->table().version());
  };
  return std::ranges::any_of(removed_ | std::views::filter(is_wanted), is_gone) ||
         std::ranges::any_of(foreign_ | std::views::keys, is_gone);
}

Need MirroredTables::Update(const Surveyor::Result& survey) {
  if (NeedsNewAttempt(survey)) return Need::kReplay;
  bool has_removed = false;
  for (const catalog::TableName& name : std::vector(std::from_range, targets_.all() | std::views::keys)) {
    if (survey.mappings.contains(name) || survey.faults.contains(name)) continue;
    targets_.Remove(name);
    tables_.erase(name);
    has_removed = true;
  }
  foreign_.clear();
  NoteFaults(survey);
  Need need = Need::kNothing;
  for (const auto& [name, mapping] : survey.mappings) {
    if (const auto known = tables_.find(name); known != tables_.end()) {
      need = std::max(need, known->second.Adopt(mapping));
    } else if (MirroredTable* table = Open(name, mapping)) {
      table->RequestCopy({table->table().current_snapshot() == nullptr ? kIsNew
                          : removed_.erase(name) > 0                   ? "it was created anew"
                                                                       : "it has been held"});
    }
  }
  Index();
  if (has_removed) RetireOthers();
  return need;
}

// The restricted tables are stored in more than one table, since a user may drop any. They are not stored in all, since
// each would have to commit when they change.
void MirroredTables::Index() {
  constexpr size_t kCopies = 3;
  const RestrictedTables none;
  by_oid_.clear();
  size_t copies = 0;
  for (MirroredTable& table : tables_ | std::views::values) {
    by_oid_[table.definition().oid].push_back(&table);
    const bool is_streaming = table.target().state() == mirror::Target::State::kStreaming;
    table.Remember(copies < kCopies ? mirror_.restricted() : none);
    copies += is_streaming ? 1 : 0;
  }
}

void MirroredTables::NotePublished() {
  Index();
  if (source_.context.follows) RetireOthers();
}

std::span<MirroredTable* const> MirroredTables::WithOid(Oid oid) const {
  const auto found = by_oid_.find(oid);
  return found == by_oid_.end() ? std::span<MirroredTable* const>() : found->second;
}

std::optional<Error> MirroredTables::FirstFault() const {
  return foreign_.empty() ? targets_.FirstFault() : foreign_.begin()->second;
}

void MirroredTables::RetireOthers() {
  const auto has_state = [](const mirror::Target& target) { return target.destination().is_announced(); };
  if (std::ranges::none_of(targets_.all() | std::views::values, has_state)) return;
  for (const auto& destination : destinations().all()) {
    table::Table& other = destination->table();
    if (targets_.all().contains(other.name()) || !PipelineState::In(other, destinations().pipeline())) continue;
    table::Commit(other, [&] {
      table::Change change{.metadata = other.metadata()};
      PipelineState::Remove(change.metadata.properties, destinations().pipeline());
      RemoveRefsOfMirror(change.metadata);
      for (const auto& [key, position] : StoredPositions(other)) {
        if (IsStream(key)) change.advances.push_back({key, position, Json()});
      }
      return change;
    });
    destination->Disown(source_.stream);
    destinations().Unwatch(*destination);
    if (removed_.insert(other.name()).second)
      mirror_.Notify(fmt::format("{} is no longer mirrored, and stays as it is", other.name().ToString()));
  }
}

}  // namespace meltrun::ingest::postgres
