#include "table/read/equality_deletes.h"

#include <algorithm>

#include "base/error.h"
#include "iceberg/arrow_types.h"
#include "table/read/file_reader.h"

namespace meltrun::table {

using namespace iceberg;

std::vector<int> EqualitySet::field_ids() const {
  return files_.begin()->second->equality_ids | std::ranges::to<std::vector<int>>();
}

std::vector<Key> EqualitySet::KeysIn(const Type& row, const arrow::RecordBatch& batch) const {
  arrow::ArrayVector columns;
  for (const int id : field_ids()) columns.push_back(ColumnAt(batch, PathOf(row, id)));
  return KeysOf(columns);
}

EqualitySet::NewestDelete EqualitySet::Load() const {
  Type key = Type::Struct({});
  AddMissingFields(key, field_ids(), table_.metadata());
  NewestDelete newest;
  for (const auto& [path, file] : files_) {
    const FileReader reader(table_, file);
    FileStream stream = reader.Read({key});
    while (const auto rows = stream()) {
      for (const Key& deleted : KeysIn(key, *rows->batch)) {
        int64_t& sequence_number = newest[deleted];
        sequence_number = std::max(sequence_number, file->sequence_number);
      }
    }
  }
  return newest;
}

void EqualitySet::Apply(const Type& row, const arrow::RecordBatch& batch, int64_t sequence_number,
                        std::span<uint8_t> live) {
  const NewestDelete& newest = newest_.Get([&] { return Load(); });
  const std::vector<Key> keys = KeysIn(row, batch);
  constexpr size_t kPrefetchDistance = 16;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (i + kPrefetchDistance < keys.size()) newest.prefetch(keys[i + kPrefetchDistance]);
    const auto found = newest.find(keys[i]);
    if (found != newest.end() && found->second > sequence_number) live[i] = 0;
  }
}

std::vector<EqualitySet*> EqualityDeletes::Register(const FileTask& task) {
  std::vector<EqualitySet*> sets;
  for (const FilePtr& file : task.equality_deletes) {
    EqualitySet*& set = set_of_file_[file.get()];
    if (set == nullptr) {
      set = &sets_.try_emplace({file->partition, file->equality_ids}, table_).first->second;
      set->Add(file);
    }
    if (!std::ranges::contains(sets, set)) sets.push_back(set);
  }
  return sets;
}

void AddMissingFields(Type& row, const std::vector<int>& field_ids, const TableMetadata& table) {
  for (const int id : field_ids) {
    if (FindPath(row, id)) continue;
    const Schema* schema = table.SchemaWithField(id);
    Invariant(schema != nullptr);
    row.fields.push_back(Select(schema->row, {id}).fields[0]);
  }
}

}  // namespace meltrun::table
