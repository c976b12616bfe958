#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "iceberg/sort_order.h"
#include "service/rest/updates.h"

namespace meltrun::service {
namespace {

struct Fact {
  const char* member;
  std::string complaint;
  Json value;
};

Fact FactFor(const Json& requirement, const iceberg::TableMetadata& table) {
  const std::string type = requirement.at("type");
  if (type == "assert-table-uuid") return {"uuid", "UUID does not match", table.uuid};
  if (type == "assert-last-assigned-field-id")
    return {"last-assigned-field-id", "last assigned field id changed", table.last_column_id};
  if (type == "assert-current-schema-id")
    return {"current-schema-id", "current schema changed", table.current_schema_id};
  if (type == "assert-last-assigned-partition-id")
    return {"last-assigned-partition-id", "last assigned partition id changed", table.last_partition_id};
  if (type == "assert-default-spec-id")
    return {"default-spec-id", "default partition spec changed", table.default_spec_id};
  if (type == "assert-default-sort-order-id")
    return {"default-sort-order-id", "default sort order changed", DefaultSortOrderId(table)};
  if (type != "assert-ref-snapshot-id") throw Error::Usage(fmt::format("\"{}\" is not a requirement", Excerpt(type)));
  const std::string ref = requirement.at("ref");
  const bool is_known = FindMember(requirement, "snapshot-id") != nullptr;
  return {"snapshot-id", fmt::format("branch {} {}", ref, is_known ? "has changed" : "was created concurrently"),
          table.refs.contains(ref) ? Json(table.refs.at(ref).snapshot_id) : Json()};
}

[[noreturn]] void FailRequirement(const std::string& reason) {
  throw Error("Requirement failed: " + reason, "", ErrorKind::kOvertaken);
}

}  // namespace

void CheckRequirements(const Json& requirements, const iceberg::TableMetadata* table) {
  for (const Json& requirement : requirements.get_ref<const Json::array_t&>()) {
    if (requirement.at("type") == "assert-create") {
      if (table != nullptr) FailRequirement("table already exists");
      continue;
    }
    static const iceberg::TableMetadata kAbsent;
    const auto [member, complaint, value] = FactFor(requirement, table ? *table : kAbsent);
    const bool may_be_null = member == std::string_view("snapshot-id");
    const Json expected = may_be_null ? requirement.value(member, Json()) : requirement.at(member);
    if (value.is_string() ? !expected.is_string()
                          : !expected.is_number_integer() && !(may_be_null && expected.is_null()))
      throw Error::Usage(fmt::format("the requirement's {} is of the wrong kind", member));
    if (!absl::EqualsIgnoreCase(expected.dump(), value.dump()))
      FailRequirement(fmt::format("{}: expected {}, and it is {}", complaint, Excerpt(expected.dump()), value.dump()));
  }
}

void CheckRequirements(const Json& requirements, const iceberg::ViewMetadata& view) {
  for (const Json& requirement : requirements.get_ref<const Json::array_t&>()) {
    if (const std::string type = requirement.at("type"); type != "assert-view-uuid")
      throw Error::Usage(fmt::format("\"{}\" is not a requirement for a view", Excerpt(type)));
    if (const std::string expected = requirement.at("uuid"); !absl::EqualsIgnoreCase(expected, view.uuid))
      FailRequirement(fmt::format("UUID does not match: expected {}, and it is {}", Excerpt(expected), view.uuid));
  }
}

}  // namespace meltrun::service
