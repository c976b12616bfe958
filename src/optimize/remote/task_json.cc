#include "optimize/remote/task_json.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/escaping.h>

#include <array>

#include "base/bytes.h"
#include "base/meter.h"
#include "table/write/file_writer.h"

namespace meltrun::optimize {
namespace {

using namespace iceberg;

constexpr int kTaskVersion = 1;
constexpr auto kKindNames = std::to_array<std::string_view>({"rewrite", "convert", "sample", "deal"});

std::string FromBase64(const Json& text) {
  std::string bytes;
  if (!absl::Base64Unescape(text.get<std::string>(), &bytes)) throw Error("a part of it is not base64");
  return bytes;
}

// As manifests, which say all that there is to say of a file. Neighbours share one if they can.
Json FilesToJson(const std::vector<FilePtr>& files, const TableMetadata& table) {
  const auto kind = [](const FilePtr& file) {
    return std::pair(file->partition.spec_id, file->content == Content::kData);
  };
  Json manifests = Json::array();
  for (const auto run : files | std::views::chunk_by([&](auto& a, auto& b) { return kind(a) == kind(b); })) {
    std::vector<ManifestEntry> entries;
    for (const FilePtr& file : run) entries.push_back({EntryStatus::kExisting, file});
    manifests.push_back(absl::Base64Escape(WriteManifest(entries, {}, table).bytes));
  }
  return manifests;
}

std::vector<FilePtr> FilesFromJson(const Json& manifests, const TableMetadata& table) {
  std::vector<FilePtr> files;
  for (const Json& manifest : manifests) {
    for (ManifestEntry& entry : ReadManifest(arrow::Buffer::FromString(FromBase64(manifest)), {}, table))
      files.push_back(std::move(entry.file));
  }
  return files;
}

Json SampleToJson(table::KeySample sample) {
  for (std::string& key : sample | std::views::join) key = absl::Base64Escape(key);
  return sample;
}

table::KeySample SampleFromJson(const Json& json) {
  auto sample = json.get<table::KeySample>();
  for (std::string& key : sample | std::views::join) key = FromBase64(key);
  return sample;
}

Json SortingToJson(const table::Sorting& sorting) {
  Json json = {{"order", sorting.order.ToJson()},
               {"is_settled", sorting.state == table::SortState::kSettled},
               {"parted_field", sorting.null_split_field}};
  if (const auto& division = sorting.division)
    json["division"] = {{"sample", SampleToJson(division->sample)},
                        {"files", division->files},
                        {"parts", division->parts},
                        {"dealer_at", division->task_fraction}};
  return json;
}

table::Sorting SortingFromJson(const Json& json) {
  table::Sorting sorting{table::RowOrder::FromJson(json.at("order")),
                         json.at("is_settled") ? table::SortState::kSettled : table::SortState::kProvisional,
                         OptionalMember<size_t>(json, "parted_field")};
  if (const Json* division = FindMember(json, "division"))
    sorting.division =
        std::make_shared<const table::SortDivision>(SampleFromJson(division->at("sample")), division->at("files"),
                                                    division->at("parts"), division->at("dealer_at"));
  return sorting;
}

TableMetadata ForWorkers(TableMetadata table) {
  table.snapshots.clear();
  table.refs.clear();
  table.snapshot_log.clear();
  table.metadata_log.clear();
  std::erase_if(table.properties, [](const auto& property) {
    constexpr auto kNeeded =
        std::to_array<std::string_view>({"write.data.path", "write.format.", "write.parquet.", "write.avro.",
                                         "write.metadata.metrics.", "schema.name-mapping."});
    return std::ranges::none_of(kNeeded, [&](std::string_view start) { return property.first.starts_with(start); });
  });
  Json orders = Json::object();
  for (const char* name : {"sort-orders", "default-sort-order-id"}) {
    if (const Json* member = FindMember(table.others, name)) orders[name] = *member;
  }
  table.others = std::move(orders);
  return table;
}

Task TaskFromJson(const Json& json, const TableMetadata& table) {
  const auto kind = std::ranges::find(kKindNames, json.at("kind").get<std::string>());
  if (kind == kKindNames.end()) throw Error("its kind is unknown");
  Task task{.kind = static_cast<Task::Kind>(kind - kKindNames.begin()),
            .file_bytes = json.at("file_bytes"),
            .takes_current_spec = json.at("takes_current_spec"),
            .parts = json.at("parts")};
  if (const Json* sorting = FindMember(json, "sorting")) task.sorting = SortingFromJson(*sorting);
  const std::vector<FilePtr> deletes = FilesFromJson(json.at("deletes"), table);
  for (FilePtr& file : FilesFromJson(json.at("inputs"), table)) {
    const Json& numbers = json.at("deletes_of_inputs").at(task.inputs.size());
    table::FileTask& input = task.inputs.emplace_back(std::move(file));
    for (const size_t number : numbers) {
      const bool is_by_equality = deletes.at(number)->content == Content::kEqualityDeletes;
      (is_by_equality ? input.equality_deletes : input.position_deletes).push_back(deletes[number]);
    }
  }
  const bool lacks_order = task.kind >= Task::Kind::kSample && !task.sorting;
  const bool lacks_parts = task.kind == Task::Kind::kShuffle && task.sorting &&
                           (!task.sorting->division || task.sorting->division->parts == 0);
  if (task.inputs.empty() || task.file_bytes < 1 || task.parts < 1 || lacks_order || lacks_parts)
    throw Error("it is incomplete");
  return task;
}

// Where the rows went is too much for an engine to carry, so it goes through the store: a deletion vector's blob for
// each origin, and then any places, in eight bytes each.
Json WriteTrail(const table::Table& table, const table::Rewrite& rewrite) {
  if (rewrite.origins.empty()) return nullptr;
  Json trail = {{"location", table::NewFileLocation(table.metadata(), std::nullopt, ".trail")}, {"places", 0}};
  const auto file = table.environment().store.Create(trail["location"]);
  uint64_t rows = 0;
  for (const auto& [copied, rows_before] : rewrite.origins) {
    const std::string blob = EncodeVector(copied);
    file->Write(blob);
    trail["origins"].push_back({{"bytes", blob.size()}, {"rows_before", rows_before}});
    rows += copied.cardinality();
  }
  if (rewrite.places.moves_rows()) {
    trail["places"] = rows;
    for (const auto some : std::views::iota(uint64_t{0}, rows) | std::views::chunk(1 << 18))
      file->Write(BytesOf<uint64_t>(rewrite.places.Of({std::from_range, some})));
  }
  file->Close();
  return trail;
}

void ReadTrail(const Json& trail, storage::StagingStore& store, Spill& spill, table::Rewrite& rewrite) {
  const std::string location = trail.at("location");
  store.Adopt(location);
  int64_t origins_bytes = 0;
  for (const Json& origin : trail.at("origins")) origins_bytes += origin.at("bytes").get<int64_t>();
  const BufferPtr blobs = store.ReadRange(location, 0, origins_bytes);
  for (size_t offset = 0; const Json& origin : trail["origins"]) {
    const size_t size = origin["bytes"];
    rewrite.origins.emplace_back(DecodeVector(std::string_view(*blobs).substr(offset, size)), origin.at("rows_before"));
    offset += size;
  }
  if (trail.at("places") == 0) return;
  rewrite.places = table::RowPermutation::Fetched(spill, trail["places"], [=, &store](uint64_t first, uint64_t count) {
    const BufferPtr bytes =
        store.ReadRange(location, origins_bytes + 8 * static_cast<int64_t>(first), 8 * static_cast<int64_t>(count));
    return LoadAll<uint64_t>(std::string_view(*bytes));
  });
}

}  // namespace

Json TaskToJson(const table::Table& table, const Task& task) {
  std::vector<FilePtr> deletes;
  absl::flat_hash_map<FilePtr, size_t> numbers;
  Json deletes_of_inputs = Json::array();
  for (const table::FileTask& input : task.inputs) {
    Json& own = deletes_of_inputs.emplace_back(Json::array());
    for (const FilePtr& file : std::array{input.position_deletes, input.equality_deletes} | std::views::join) {
      if (numbers.try_emplace(file, deletes.size()).second) deletes.push_back(file);
      own.push_back(numbers[file]);
    }
  }
  const std::vector inputs(std::from_range, task.inputs | std::views::transform(&table::FileTask::file));
  return {{"version", kTaskVersion},
          {"table", table.name().ToString()},
          {"kind", kKindNames.at(static_cast<size_t>(task.kind))},
          {"file_bytes", task.file_bytes},
          {"takes_current_spec", task.takes_current_spec},
          {"parts", task.parts},
          {"sorting", task.sorting.transform(SortingToJson).value_or(nullptr)},
          {"metadata", ParseJson(SerializeMetadata(ForWorkers(table.metadata())))},
          {"inputs", FilesToJson(inputs, table.metadata())},
          {"deletes", FilesToJson(deletes, table.metadata())},
          {"deletes_of_inputs", deletes_of_inputs}};
}

void RunTaskJson(const table::Environment& environment, const Json& json, const std::function<void()>& step,
                 const std::function<void(Json)>& deliver) {
  if (const Json* version = FindMember(json, "version"); version == nullptr || *version != kTaskVersion)
    throw Error(version ? "the task is from another version of meltrun" : "this is no task of meltrun's",
                "Give the workers the same meltrun as the process that optimizes.");
  storage::StagingStore store(environment.store, step);
  const table::Environment staged = environment.WithStore(store);
  const table::Table table = At("the task", [&] {
    return table::Table(
        staged, catalog::TableName::Parse(json.at("table").get<std::string>()),
        catalog::TableVersion{"", std::make_shared<TableMetadata>(MetadataFromJson(json.at("metadata")))});
  });
  const Task task = At("the task", [&] { return TaskFromJson(json, table.metadata()); });
  const TaskResult result = Execute(table, task, {.on_rows = [&](int64_t) { step(); }});
  std::vector<FilePtr> outputs;
  for (const DataFile& file : result.rewrite.outputs) outputs.push_back(std::make_shared<const DataFile>(file));
  deliver({{"version", kTaskVersion},
           {"task_ms", result.task_ms},
           {"files", std::vector(std::from_range, outputs | std::views::transform(&DataFile::path))},
           {"outputs", FilesToJson(outputs, table.metadata())},
           {"parts", result.rewrite.parts},
           {"sample", SampleToJson(result.sample)},
           {"trail", WriteTrail(table, result.rewrite)}});
  store.KeepAll();
}

TaskResult ResultFromJson(const table::Table& table, const Task& task, const Json& json, storage::StagingStore& store) {
  TaskResult result{.task = &task, .sample = SampleFromJson(json.at("sample")), .task_ms = json.at("task_ms")};
  for (const FilePtr& file : FilesFromJson(json.at("outputs"), table.metadata())) {
    store.Adopt(file->path);
    result.rewrite.outputs.push_back(*file);
  }
  json.at("parts").get_to(result.rewrite.parts);
  if (const Json* trail = FindMember(json, "trail"))
    ReadTrail(*trail, store, *table.environment().spill, result.rewrite);
  Invariant(task.kind == Task::Kind::kSample || result.rewrite.origins.size() == task.inputs.size());
  if (const Json* counts = FindMember(json, "usage")) {
    Usage usage;
    for (auto&& [name, count] : std::views::zip(kCounterNames, usage.counts)) count = counts->value(name, int64_t{0});
    CountElsewhere(usage);
  }
  return result;
}

}  // namespace meltrun::optimize
