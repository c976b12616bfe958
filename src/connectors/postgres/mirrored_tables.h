#pragma once

#include <absl/container/flat_hash_map.h>

#include "connectors/mirror/targets.h"
#include "connectors/postgres/mirror.h"

namespace meltrun::ingest::postgres {

// The tables that one attempt mirrors. They come, go and are renamed as the source's do.
class MirroredTables {
 public:
  using ByName = std::map<catalog::TableName, MirroredTable>;

  MirroredTables(Mirror& mirror, MirroredTable::Source source)
      : mirror_(mirror),
        source_(std::move(source)),
        targets_(source_.context, mirror.options().settings, mirror.history()) {}

  // Gives each Iceberg table whose source has been renamed its new name, if that is free. Returns whether it has
  // renamed any. They must then be opened anew.
  bool Rename(const Surveyor::Result& survey);
  // Opens the tables at the start of the attempt. See MirroredTable::Start.
  void Start(const Surveyor::Result& survey, std::optional<Lsn> log_from);
  // Brings the tables up to date with a later survey.
  MirroredTable::Need Update(const Surveyor::Result& survey);
  void NotePublished();
  // Removes the pipeline's state from the tables that it no longer mirrors, once another table holds that state.
  void RetireOthers();

  // The tables without a fault.
  ByName& all() { return tables_; }
  mirror::Targets& targets() { return targets_; }
  const MirroredTable::Source& source() const { return source_; }
  // The mirrors of one source table. The result is valid until the next Update.
  std::span<MirroredTable* const> WithOid(Oid oid) const;
  // The fault of some table that is not mirrored.
  std::optional<Error> FirstFault() const;

 private:
  DestinationSet& destinations() const { return source_.context.destinations; }
  MirroredTable* Open(const catalog::TableName& name, const TableMapping& mapping);
  bool TryRename(const table::Table& table, const catalog::TableName& name);
  void NoteFaults(const Surveyor::Result& survey);
  void NoteForeign(const catalog::TableName& name, const Error& error);
  bool NeedsNewAttempt(const Surveyor::Result& survey);
  void Index();

  Mirror& mirror_;
  MirroredTable::Source source_;
  ByName tables_;
  mirror::Targets targets_;
  absl::flat_hash_map<Oid, std::vector<MirroredTable*>> by_oid_;
  // The faults of the tables whose names are taken by tables that the pipeline must leave alone.
  std::map<catalog::TableName, Error> foreign_;
  std::set<catalog::TableName> removed_;   // The tables that this attempt has stopped mirroring.
  bool is_new_ = !destinations().state();  // While a new pipeline starts, any fault of a table is an error.
};

}  // namespace meltrun::ingest::postgres
