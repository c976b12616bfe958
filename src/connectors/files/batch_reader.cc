#include "connectors/files/batch_reader.h"

#include "base/hash.h"
#include "connectors/records/messages.h"
#include "table/read/stored_file.h"

namespace meltrun::ingest {
namespace {

// A block whose record offsets are row numbers.
struct NumberedRowBlock final : Messages {
  Json PositionAfter(size_t count) const override {
    Json position = {{"offset", first + count}, {"hash", hash}};
    if (!location.empty()) {
      RecordSamples all = samples;
      all.Add(*this, count, static_cast<int64_t>(first));
      all.StoreIn(position);
    }
    position.update(members);
    if (!stamp.empty()) position["stamp"] = stamp;
    return position;
  }
  int64_t ReachOf(const Json& position) const override {
    return !position.is_null() && position.at("hash") == hash ? position.at("offset").get<int64_t>() : 0;
  }
  std::string PlaceOf(size_t record) const override { return fmt::format("{} row {}", name, first + record + 1); }

  size_t first = 0;
  std::string name;
  std::string hash;
  std::string stamp;
  Json members;
  RecordSamples samples;  // Samples of the rows before this block.
};

// Replaces the block's empty records by the messages that the rows of a raw table hold.
void ReadMessages(const arrow::RecordBatch& raw, NumberedRowBlock& block) {
  const auto bytes = [](const arrow::Array& column, int64_t row) {
    if (column.IsNull(row)) return std::string_view();
    return BytesAt(column, row).empty() ? std::string_view("") : BytesAt(column, row);
  };
  const ArrayPtr keys = raw.GetColumnByName("key");
  const ArrayPtr values = raw.GetColumnByName("value");
  const ArrayPtr lists = raw.GetColumnByName("headers");
  const auto& list = As<arrow::ListArray>(*lists);
  const auto& entries = As<arrow::StructArray>(*list.values());
  for (int64_t row = 0; const Record& numbered : std::exchange(block.records, {})) {
    std::vector<Header> headers;
    for (int64_t i = list.value_offset(row); i < list.value_offset(row + 1); ++i)
      headers.push_back({bytes(*entries.field(0), i), bytes(*entries.field(1), i)});
    block.Add({bytes(*values, row), numbered.offset, bytes(*keys, row), headers});
    ++row;
  }
  block.topic = BytesAt(*raw.GetColumnByName("topic"), 0);
}

}  // namespace

BatchReader::Options BatchReader::OfFile(storage::ObjectStore& store, const std::string& location,
                                         const std::string& format,
                                         const std::function<bool(std::string_view)>& wants) {
  // The tail identifies the content: a Parquet file ends in its statistics, and an Avro file in a random marker.
  const storage::FileTail tail = store.ReadTail(location, kMiB);
  auto file = table::StoredFile::Open(store, {.path = location, .format = format, .size_bytes = tail.file_size});
  std::vector<int> columns;
  arrow::FieldVector fields;
  for (int i = 0; i < file->schema()->num_fields(); ++i) {
    if (wants(file->schema()->field(i)->name())) fields.push_back(file->schema()->field(columns.emplace_back(i)));
  }
  auto cursor = file->Read({columns});
  return {.hash = fmt::format("{:016x}", Hash64(std::string_view(*tail.bytes)) ^ tail.file_size),
          .next = [file = std::move(file), cursor = std::move(cursor), schema = arrow::schema(fields)]() -> BatchPtr {
            const std::optional<RowRange> rows = cursor->Next();
            if (!rows) return nullptr;
            arrow::ArrayVector arrays;
            for (int i = 0; i < schema->num_fields(); ++i) arrays.push_back(cursor->Read(i, *rows, {}));
            return arrow::RecordBatch::Make(schema, rows->size(), std::move(arrays));
          }};
}

PositionMatch BatchReader::Resume(const Resumption& from) {
  NumberedRowBlock rows;
  rows.hash = options_.hash;
  first_wanted_ = INT64_MAX;
  bool has_match = false;
  bool has_mismatch = false;
  for (const Json& position : from.wanted) {
    const int64_t reach = rows.ReachOf(position);
    has_match |= reach > 0;
    has_mismatch |= !position.is_null() && position.at("hash") != options_.hash;
    if (reach >= first_wanted_) continue;
    first_wanted_ = reach;
    samples_ = reach > 0 ? RecordSamples::In(position) : RecordSamples();
  }
  if (!has_mismatch) return PositionMatch::kAll;
  return has_match ? PositionMatch::kSome : PositionMatch::kNone;
}

std::shared_ptr<const Block> BatchReader::Next(Millis /*patience*/) {
  const BatchPtr batch = At(options_.label.name, options_.next);
  const int64_t count = batch ? batch->num_rows() : 0;
  const int64_t skipped = std::clamp<int64_t>(first_wanted_ - read_, 0, count);
  ended_ = batch == nullptr;
  read_ += count;
  if (ended_ ? (options_.label.stamp.empty() && !options_.label.has_moved) || read_ == 0 : skipped == count)
    return nullptr;

  const auto block = std::make_shared<NumberedRowBlock>();
  options_.label.ApplyTo(*block);
  block->name = options_.label.name;
  block->members = options_.label.members;
  block->samples = samples_;
  block->hash = options_.hash;
  block->first = read_ - count + skipped;
  block->is_first = block->first == 0;
  block->has_sibling_partitions = options_.has_sibling_partitions;
  for (auto offset = static_cast<int64_t>(block->first); offset < read_; ++offset)
    block->records.push_back({.offset = offset});
  if (ended_) {
    block->stamp = options_.label.stamp;
  } else if (options_.holds_messages) {
    ReadMessages(*batch->Slice(skipped), *block);
  } else {
    block->rows = batch->Slice(skipped);
    block->table = options_.table;
    if (!block->location.empty()) samples_.Add(*block, block->records.size(), static_cast<int64_t>(block->first));
  }
  return block;
}

}  // namespace meltrun::ingest
