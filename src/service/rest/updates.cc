#include "service/rest/updates.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "base/random.h"
#include "base/text.h"
#include "iceberg/evolution.h"
#include "service/rest/validation.h"

namespace meltrun::service {
namespace {

using namespace iceberg;

const Json::array_t& ListIn(const Json& object, const char* name) {
  return object.at(name).get_ref<const Json::array_t&>();
}

// Some are stored as they came, and other engines do not take 2.0 for an integer.
template <class T = int>
T IntegerIn(const Json& object, const char* name) {
  const Json& value = object.at(name);
  if (!value.is_number_integer()) throw Error::Usage(fmt::format("{} is not an integer", name));
  return value;
}

// -1 stands for the one that this request has added last.
int Chosen(const Json& update, const char* member, std::optional<int> added) {
  const int id = IntegerIn(update, member);
  if (id == -1 && !added) throw Error::Usage(fmt::format("{} is -1, but none has been added", member));
  return id == -1 ? added.value_or(0) : id;
}

// Applies an update that tables and views have in common, and returns false for any other.
template <class Metadata>
bool ApplyCommon(const std::string& action, const Json& update, Metadata& metadata) {
  if (action == "set-location") {
    metadata.location = absl::StripSuffix(update.at("location").get<std::string>(), "/");
  } else if (action == "set-properties") {
    for (const auto& [name, value] : update.at("updates").get_ref<const Json::object_t&>())
      metadata.properties[name] = value;
  } else if (action == "remove-properties") {
    for (const Json& name : ListIn(update, "removals")) metadata.properties.erase(name.get<std::string>());
  } else {
    return false;
  }
  return true;
}

class Updater {
 public:
  Updater(const TableMetadata* base, int64_t now_ms)
      : base_(base), table_(base ? *base : TableMetadata{.format_version = 2, .uuid = RandomUuid()}) {
    table_.last_updated_ms = std::max(now_ms, table_.last_updated_ms + 1);
  }

  void Apply(const Json& update) {
    using Step = void (Updater::*)(const Json&);
    static const std::map<std::string, Step> kSteps = {
        {"assign-uuid", &Updater::AssignUuid},
        {"upgrade-format-version", &Updater::Upgrade},
        {"add-schema", &Updater::AddSchema},
        {"set-current-schema", &Updater::SetSchema},
        {"remove-schemas", &Updater::RemoveSchemas},
        {"add-spec", &Updater::AddSpec},
        {"set-default-spec", &Updater::SetSpec},
        {"remove-partition-specs", &Updater::RemoveSpecs},
        {"add-sort-order", &Updater::AddOrder},
        {"set-default-sort-order", &Updater::SetOrder},
        {"add-snapshot", &Updater::AddSnapshot},
        {"remove-snapshots", &Updater::RemoveSnapshots},
        {"set-snapshot-ref", &Updater::SetRef},
        {"remove-snapshot-ref", &Updater::RemoveRef},
        {"set-statistics", &Updater::SetStatistics},
        {"set-partition-statistics", &Updater::SetStatistics},
        {"remove-statistics", &Updater::RemoveStatistics},
        {"remove-partition-statistics", &Updater::RemoveStatistics},
        {"add-encryption-key", &Updater::AddKey},
        {"remove-encryption-key", &Updater::RemoveKey},
    };
    const std::string action = update.at("action");
    if (action == "set-properties") RequireUsableProperties(PropertiesIn(update, "updates"));
    if (ApplyCommon(action, update, table_)) return;
    if (!kSteps.contains(action)) throw Error::Usage(fmt::format("\"{}\" is not an update", Excerpt(action)));
    (this->*kSteps.at(action))(update);
  }

  TableMetadata Finish() && {
    RequireConsistent(table_);
    std::erase_if(table_.refs, [&](const auto& ref) { return !table_.snapshots.contains(ref.second.snapshot_id); });
    // Time travel would take a gap in the log for the snapshot before it.
    auto& log = table_.snapshot_log;
    const auto is_gone = [&](const SnapshotLogEntry& entry) { return !table_.snapshots.contains(entry.snapshot_id); };
    log.erase(log.begin(), std::ranges::find_if(log | std::views::reverse, is_gone).base());
    const Snapshot* current = table_.current_snapshot();
    if (current == nullptr || (base_ != nullptr && current == base_->current_snapshot())) return std::move(table_);
    const bool is_new = base_ == nullptr || !base_->snapshots.contains(current->id);
    const int64_t time_ms =
        std::max(is_new ? current->timestamp_ms : table_.last_updated_ms, log.empty() ? 0 : log.back().timestamp_ms);
    log.push_back({time_ms, current->id});
    table_.last_updated_ms = std::max(table_.last_updated_ms, time_ms);
    return std::move(table_);
  }

 private:
  void AssignUuid(const Json& update) {
    const std::string uuid = update.at("uuid");
    if (!ParseUuid(uuid) || (base_ != nullptr && !base_->uuid.empty() && !absl::EqualsIgnoreCase(uuid, base_->uuid)))
      throw Error::Usage("a table takes a UUID only once");
    table_.uuid = uuid;
  }

  void Upgrade(const Json& update) {
    const int version = IntegerIn(update, "format-version");
    if (version < (base_ ? table_.format_version : 1) || version > 3)
      throw Error::Usage(
          fmt::format("the table cannot go from format version {} to {}", table_.format_version, version));
    table_.format_version = version;
  }

  void AddSchema(const Json& update) {
    Schema schema = SchemaFromJson(update.at("schema"));
    table_.last_column_id = std::max({table_.last_column_id, RequireValid(schema, table_.format_version),
                                      OptionalMember<int>(update, "last-column-id").value_or(0)});
    added_schema_ = iceberg::AddSchema(table_.schemas, std::move(schema));
  }
  void SetSchema(const Json& update) { table_.current_schema_id = Chosen(update, "schema-id", added_schema_); }
  void RemoveSchemas(const Json& update) {
    const std::set<int> ids = update.at("schema-ids");
    std::erase_if(table_.schemas, [&](const Schema& schema) { return ids.contains(schema.id); });
  }

  void AddSpec(const Json& update) {
    Json given = ListIn(update.at("spec"), "fields");
    for (Json& field : given) {
      if (FindMember(field, "field-id") == nullptr) field["field-id"] = table_.last_partition_id + 1;
      table_.last_partition_id = std::max(table_.last_partition_id, IntegerIn(field, "field-id"));
    }
    std::vector<PartitionField> fields = PartitionFieldsFromJson(given);
    added_spec_ = iceberg::AddSpec(table_, std::move(fields));
  }
  void SetSpec(const Json& update) { table_.default_spec_id = Chosen(update, "spec-id", added_spec_); }
  void RemoveSpecs(const Json& update) {
    const std::set<int> ids = update.at("spec-ids");
    std::erase_if(table_.specs, [&](const PartitionSpec& spec) { return ids.contains(spec.id); });
  }

  void AddOrder(const Json& update) {
    added_order_ = AddSortOrder(table_, SortOrderFromJson(ListIn(update.at("sort-order"), "fields")));
  }
  void SetOrder(const Json& update) {
    const int id = Chosen(update, "sort-order-id", added_order_);
    if (!SortOrders(table_).contains(id)) throw Error::Usage(fmt::format("the table has no sort order {}", id));
    SetDefaultSortOrder(table_, SortOrders(table_).at(id));
  }

  void AddSnapshot(const Json& update) {
    IntegerIn<int64_t>(update.at("snapshot"), "snapshot-id");
    Snapshot snapshot = SnapshotFromJson(update.at("snapshot"));
    const auto outdated = [](const char* what) {
      return Error(fmt::format("Cannot add a snapshot whose {} another has taken", what), "", ErrorKind::kOvertaken);
    };
    if (table_.snapshots.contains(snapshot.id))
      throw Error::Usage(fmt::format("Snapshot already exists for id: {}", snapshot.id));
    if (table_.format_version >= 2 && snapshot.parent_id && snapshot.sequence_number <= table_.last_sequence_number)
      throw outdated("sequence number");
    if (table_.format_version >= 3) {
      const auto first_row_id = IntegerIn<int64_t>(update.at("snapshot"), "first-row-id");
      const auto added_rows = IntegerIn<int64_t>(update.at("snapshot"), "added-rows");
      if (first_row_id < table_.next_row_id) throw outdated("first row id");
      if (added_rows < 0 || added_rows > INT64_MAX - first_row_id) throw Error::Usage("added-rows is out of range");
      table_.next_row_id = first_row_id + added_rows;
    }
    table_.last_sequence_number = std::max(table_.last_sequence_number, snapshot.sequence_number);
    const int64_t id = snapshot.id;
    table_.snapshots[id] = std::make_shared<const Snapshot>(std::move(snapshot));
  }
  void RemoveSnapshots(const Json& update) {
    for (const Json& id : ListIn(update, "snapshot-ids")) {
      table_.snapshots.erase(id.get<int64_t>());
      for (const char* member : kStatisticsMembers) Remove(member, "snapshot-id", id);
    }
  }

  void SetRef(const Json& update) {
    const std::string name = update.at("ref-name");
    Json given = OtherMembers(update, {"action", "ref-name"});
    for (const char* limit : {"max-ref-age-ms", "max-snapshot-age-ms", "min-snapshots-to-keep"}) {
      if (FindMember(given, limit) == nullptr) given.erase(limit);  // A null counts as absent.
      if (given.contains(limit)) IntegerIn<int64_t>(given, limit);  // Throws unless it is an integer.
    }
    SnapshotRef ref = RefFromJson(given);
    if (!table_.snapshots.contains(ref.snapshot_id))
      throw Error::Usage(fmt::format("Cannot set {} to unknown snapshot: {}", Excerpt(name), ref.snapshot_id));
    if (ref.type != "branch" && (ref.type != "tag" || name == "main"))
      throw Error::Usage(fmt::format("{} cannot be a \"{}\"", Excerpt(name), Excerpt(ref.type)));
    table_.refs[name] = std::move(ref);
  }
  void RemoveRef(const Json& update) { table_.refs.erase(update.at("ref-name").get<std::string>()); }

  // Writing the table's next version reads this property.
  static void RequireUsableProperties(const Properties& properties) try {
    IntegerProperty(properties, "write.metadata.previous-versions-max", 0);
  } catch (const Error& error) {
    throw error.As(ErrorKind::kUsage);
  }

  static std::string StatisticsMemberOf(const Json& update) {
    const std::string action = update.at("action");
    return action.substr(action.find('-') + 1);
  }
  void SetStatistics(const Json& update) {
    const std::string member = StatisticsMemberOf(update);
    Remove(member, "snapshot-id", IntegerIn<int64_t>(update.at(member), "snapshot-id"));
    table_.others[member].push_back(update.at(member));
  }
  void RemoveStatistics(const Json& update) {
    Remove(StatisticsMemberOf(update), "snapshot-id", update.at("snapshot-id"));
  }

  void AddKey(const Json& update) {
    RemoveKey(update.at("encryption-key"));
    table_.others["encryption-keys"].push_back(update.at("encryption-key"));
  }
  void RemoveKey(const Json& update) { Remove("encryption-keys", "key-id", update.at("key-id").get<std::string>()); }

  void Remove(const std::string& list, const char* member, const Json& value) {
    if (FindMember(table_.others, list) == nullptr) return;
    std::erase_if(table_.others[list].get_ref<Json::array_t&>(),
                  [&](const Json& item) { return item.at(member) == value; });
  }

  const TableMetadata* base_;
  TableMetadata table_;
  std::optional<int> added_schema_;
  std::optional<int> added_spec_;
  std::optional<int> added_order_;
};

class ViewUpdater {
 public:
  ViewUpdater(const ViewMetadata& base, int64_t now_ms) : base_(base), view_(base), now_ms_(now_ms) {}

  void Apply(const Json& update) {
    const std::string action = update.at("action");
    if (action == "assign-uuid") {
      if (!absl::EqualsIgnoreCase(update.at("uuid").get<std::string>(), view_.uuid))
        throw Error::Usage("a view takes a UUID only once");
    } else if (action == "upgrade-format-version") {
      if (IntegerIn(update, "format-version") != 1) throw Error::Usage("a view has format version 1");
    } else if (action == "add-schema") {
      Schema schema = SchemaFromJson(update.at("schema"));
      RequireValid(schema, /*format_version=*/3);
      added_schema_ = AddSchema(view_.schemas, std::move(schema));
    } else if (action == "add-view-version") {
      ViewVersion version = ViewVersionFromJson(update.at("view-version"));
      version.schema_id = Chosen(update.at("view-version"), "schema-id", added_schema_);
      added_version_ = AddVersion(view_, std::move(version));
    } else if (action == "set-current-view-version") {
      SetCurrentVersion(view_, Chosen(update, "view-version-id", added_version_), now_ms_);
    } else if (!ApplyCommon(action, update, view_)) {
      throw Error::Usage(fmt::format("\"{}\" is not an update of a view", Excerpt(action)));
    }
  }

  ViewMetadata Finish() && {
    ExpireVersions(view_);
    if (base_.versions.empty()) return std::move(view_);
    if (const std::vector<std::string> lost = LostDialects(base_, view_); !lost.empty()) {
      throw Error::Usage(fmt::format("the view would lose its SQL for {}", fmt::join(lost, " and ")),
                         fmt::format("To allow that, set its property {}=true.", kDropDialectProperty));
    }
    return std::move(view_);
  }

 private:
  const ViewMetadata& base_;
  ViewMetadata view_;
  int64_t now_ms_;
  std::optional<int> added_schema_;
  std::optional<int> added_version_;
};

}  // namespace

TableMetadata Updated(const TableMetadata* table, const Json& updates, int64_t now_ms) {
  Updater updater(table, now_ms);
  for (const Json& update : updates.get_ref<const Json::array_t&>()) updater.Apply(update);
  return std::move(updater).Finish();
}

ViewMetadata Updated(const ViewMetadata& view, const Json& updates, int64_t now_ms) {
  ViewUpdater updater(view, now_ms);
  for (const Json& update : updates.get_ref<const Json::array_t&>()) updater.Apply(update);
  return std::move(updater).Finish();
}

}  // namespace meltrun::service
