#include "service/rest/validation.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "storage/stores.h"

namespace meltrun::service {
namespace {

using namespace iceberg;

void RequireValidFields(const Type& type, int format_version, std::set<int>& ids) {
  const std::string& other = type.opaque_name;
  if (type.id == TypeId::kOpaque && !other.starts_with("geometry") && !other.starts_with("geography"))
    throw Error::Usage(fmt::format("\"{}\" is not a type", Excerpt(other)));
  constexpr std::array kOfVersion3 = {TypeId::kOpaque, TypeId::kVariant, TypeId::kUnknown, TypeId::kTimestampNs,
                                      TypeId::kTimestampTzNs};
  if (format_version < 3 && std::ranges::contains(kOfVersion3, type.id))
    throw Error::Usage(fmt::format("{} is not supported until v3", ToString(type)));
  std::set<std::string_view> names;
  for (const Field& field : type.fields) {
    if (field.name.empty() || !names.insert(field.name).second)
      throw Error::Usage(fmt::format("the field name \"{}\" is empty or repeated", Excerpt(field.name)));
    if (field.id < 0 || !ids.insert(field.id).second)
      throw Error::Usage(fmt::format("the field id {} is negative or repeated", field.id));
    RequireValidFields(field.type, format_version, ids);
  }
}

void RequireSource(const Type& row, int source_id, const Transform& transform) {
  if (transform.kind == Transform::Kind::kVoid) return;
  const std::optional<FieldPath> source = FindPath(row, source_id);
  if (!source) throw Error::Usage(fmt::format("Cannot find source column {} for {}", source_id, transform.ToString()));
  if (!transform.Accepts(source->field->type))
    throw Error::Usage(
        fmt::format("the transform {} does not apply to {}", Excerpt(transform.ToString()), source->name));
}

std::set<std::string> PlacesNamedBy(const TableMetadata& table) {
  std::set<std::string> places = {table.location};
  for (const char* property :
       {"write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"}) {
    if (table.properties.contains(property)) places.insert(table.Property(property));
  }
  for (const auto& [id, snapshot] : table.snapshots) {
    if (snapshot->manifests.empty()) places.insert(snapshot->manifest_list);
    places.insert_range(snapshot->manifests);
  }
  for (const MetadataLogEntry& entry : table.metadata_log) places.insert(entry.location);
  for (const char* member : kStatisticsMembers) {
    for (const Json& file : table.others.value(member, Json()))
      places.insert(file.at("statistics-path").get<std::string>());
  }
  return places;
}

}  // namespace

int RequireValid(const Schema& schema, int format_version) {
  if (schema.row.id != TypeId::kStruct) throw Error::Usage("a schema must be a struct");
  std::set<int> ids = {};
  RequireValidFields(schema.row, format_version, ids);
  for (const int id : schema.identifier_ids) {
    const std::optional<FieldPath> path = FindPath(schema.row, id);
    if (!path || !path->field->required || !path->field->type.is_comparable())
      throw Error::Usage(fmt::format("the identifier field {} is not a required column of a primitive type", id));
  }
  return ids.empty() ? 0 : *ids.rbegin();
}

void RequireConsistent(const TableMetadata& table) {
  const std::map<int, SortOrder> orders = SortOrders(table);
  if (!std::ranges::contains(table.schemas, table.current_schema_id, &Schema::id) ||
      !std::ranges::contains(table.specs, table.default_spec_id, &PartitionSpec::id) ||
      !orders.contains(DefaultSortOrderId(table)))
    throw Error::Usage("the table would lack its current schema, its default partition spec or its default sort order");
  std::set<std::string_view> names;
  std::set<int> ids;
  for (const PartitionField& field : table.spec().fields) {
    RequireSource(table.schema().row, field.source_id, field.transform);
    if (field.name.empty() || !names.insert(field.name).second || !ids.insert(field.id).second)
      throw Error::Usage(fmt::format("the partition field \"{}\" has no name or id of its own", Excerpt(field.name)));
  }
  for (const SortField& field : orders.at(DefaultSortOrderId(table)))
    RequireSource(table.schema().row, field.source_id, field.transform);
}

bool IsInWarehouse(const std::string& location, const std::string& warehouse) try {
  // Other clients may read these as parts of a URL, and find another place.
  const bool is_plain = !location.contains('\0') && !absl::StrContainsIgnoreCase(location, "%2e");
  const bool is_absolute = storage::IsRemote(location) || storage::LocalPath(location).is_absolute();
  const std::string canonical = storage::CanonicalLocation(location) + "/";
  return is_plain && is_absolute && canonical.starts_with(warehouse + "/") && canonical != warehouse + "/" &&
         !canonical.starts_with(warehouse + "/_meltrun/") && !canonical.starts_with(warehouse + "/catalog.db");
} catch (const std::exception&) {
  return false;
}

void RequireInWarehouse(const std::string& location, const std::string& warehouse) {
  if (!IsInWarehouse(location, warehouse))
    throw Error::Usage(
        fmt::format("\"{}\" is no place for a table or a view in the warehouse {}", Excerpt(location), warehouse));
}

void RequireInWarehouse(const TableMetadata& next, const TableMetadata& base, const std::string& warehouse) {
  const std::set<std::string> known = base.location.empty() ? std::set<std::string>() : PlacesNamedBy(base);
  for (const std::string& place : PlacesNamedBy(next)) {
    if (!known.contains(place)) RequireInWarehouse(place, warehouse);
  }
}

void RequireInWarehouse(const ViewMetadata& next, const ViewMetadata& base, const std::string& warehouse) {
  const bool is_new = base.location.empty();
  if (is_new || next.location != base.location) RequireInWarehouse(next.location, warehouse);
  if (is_new || next.MetadataFolder() != base.MetadataFolder()) RequireInWarehouse(next.MetadataFolder(), warehouse);
}

}  // namespace meltrun::service
