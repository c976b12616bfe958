#include "iceberg/metadata.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace meltrun::iceberg {

const Schema& TableMetadata::SchemaById(int id) const {
  const auto found = std::ranges::find(schemas, id, &Schema::id);
  if (found == schemas.end()) throw Error(fmt::format("the table's metadata has no schema {}", id));
  return *found;
}

const PartitionSpec& TableMetadata::SpecById(int id) const {
  const auto found = std::ranges::find(specs, id, &PartitionSpec::id);
  if (found == specs.end()) throw Error(fmt::format("the table's metadata has no partition spec {}", id));
  return *found;
}

const Snapshot* TableMetadata::current_snapshot() const {
  const auto main = refs.find("main");
  return main == refs.end() ? nullptr : FindSnapshot(main->second.snapshot_id);
}

const Snapshot* TableMetadata::FindSnapshot(int64_t id) const {
  const auto found = snapshots.find(id);
  return found == snapshots.end() ? nullptr : found->second.get();
}

std::vector<const Snapshot*> TableMetadata::SnapshotsInOrder() const {
  std::vector<const Snapshot*> ordered;
  for (const auto& [id, snapshot] : snapshots) ordered.push_back(snapshot.get());
  std::ranges::sort(ordered, {}, [](const Snapshot* s) { return std::pair(s->sequence_number, s->timestamp_ms); });
  return ordered;
}

std::vector<const Snapshot*> TableMetadata::Ancestry(const std::string& ref) const {
  std::vector<const Snapshot*> ancestry;
  const Snapshot* next = refs.contains(ref) ? FindSnapshot(refs.at(ref).snapshot_id) : nullptr;
  // The size bound ends a cycle in damaged metadata.
  while (next != nullptr && ancestry.size() < snapshots.size()) {
    ancestry.push_back(next);
    next = next->parent_id ? FindSnapshot(*next->parent_id) : nullptr;
  }
  return ancestry;
}

bool TableMetadata::IsAncestor(int64_t snapshot_id) const {
  return std::ranges::contains(Ancestry(), snapshot_id, &Snapshot::id);
}

const Schema* TableMetadata::SchemaWithField(int field_id) const {
  if (FindPath(schema().row, field_id)) return &schema();
  const Schema* newest = nullptr;
  for (const Schema& other : schemas) {
    if ((newest == nullptr || other.id > newest->id) && FindPath(other.row, field_id)) newest = &other;
  }
  return newest;
}

Type TableMetadata::SourceType(const PartitionField& field) const {
  const Schema* holder = SchemaWithField(field.source_id);
  return holder ? PathOf(holder->row, field.source_id).field->type : Type{TypeId::kString};
}

Type TableMetadata::PartitionType(int spec_id) const {
  Type type = Type::Struct({});
  for (const PartitionField& field : SpecById(spec_id).fields) {
    type.fields.push_back({field.id, field.name, field.transform.ResultType(SourceType(field))});
  }
  return type;
}

std::vector<std::pair<std::string, std::string>> TableMetadata::Describe(const Partition& partition) const {
  std::vector<std::pair<std::string, std::string>> described;
  for (size_t i = 0; const PartitionField& field : SpecById(partition.spec_id).fields) {
    described.emplace_back(field.name, field.transform.Describe(SourceType(field), partition.values[i++]));
  }
  return described;
}

std::string TableMetadata::NameOf(const Partition& partition) const {
  std::string name;
  for (const auto& [field, value] : Describe(partition))
    name += fmt::format("{}{}={}", name.empty() ? "" : ", ", field, value);
  return name;
}

}  // namespace meltrun::iceberg
