#include "decode/decoder.h"

#include <fmt/format.h>

#include "decode/json_reader.h"
#include "decode/message_reader.h"
#include "decode/row_readers.h"

namespace meltrun::ingest {
namespace {

// Passes each record of one block to the reader for its format.
class BatchDecoder {
 public:
  BatchDecoder(const Layout& layout, const Block& block, size_t records, NewFields* new_fields)
      : layout_(layout),
        block_(block),
        is_raw_(layout.format == InputFormat::kRaw && !block.rows),
        csv_(CsvHeaderOf(layout, block)),
        changes_(layout, block, records, new_fields),
        messages_(changes_, json_, /*may_fetch=*/new_fields != nullptr, block.topic) {}

  void Append(uint32_t number) {
    const Record& record = block_.records[number];
    changes_.StartRecord(record);
    if (!has_begun_) Begin();
    if (is_raw_ || block_.rows || (csv_ && !IsAbsent(record.value))) {
      ReadRow(number);
    } else if (!layout_.dialect.has_status_messages || !ReadStatusMessage(record)) {
      ReadRecord(record);
    }
    changes_.EndChange();
  }

  Decoded Finish(size_t records) { return changes_.Finish(records); }

 private:
  // Supplies what is the same for all records of the block: the topic as the source's name, and the folder columns.
  void Begin() {
    has_begun_ = true;
    if (NamesSourceByTopic(layout_, block_) && layout_.checks_source())
      changes_.AddSourceNamePart("topic", block_.topic);
    if (!HasFolderColumns(layout_)) return;
    for (const auto& [name, value] : block_.folder_columns) {
      if (ValueDecoder* column = changes_.rows().FindMember(name)) column->SetFallback(value);
    }
  }

  void ReadRecord(const Record& record) {
    if (!block_.has_messages() && layout_.with_keys) return ReadJsonDump(record.value, changes_);
    if (!block_.has_messages()) return json_.Read(record.value);
    if (layout_.checks_message_key()) messages_.CheckKey(record);
    if (IsAbsent(record.value)) {
      changes_.MarkTombstone();
    } else {
      messages_.ReadValue(record);
    }
    if (changes_.wants_message_key() && !IsAbsent(record.key)) messages_.ReadKey(record);
  }

  // Handles a heartbeat, transaction or DDL message of Debezium. Returns false if the record is none of those.
  bool ReadStatusMessage(const Record& record) {
    if (record.value.contains(R"("op":")")) return false;  // Avoids parsing most change events twice.
    const EventFacts facts = FactsOf(block_, record, layout_.with_keys, unframer_);
    if (facts.empties_table) changes_.EmptySourceTable(facts.name);
    return facts.status != EventFacts::Status::kNone;
  }

  void ReadRow(uint32_t number) {
    if (layout_.dialect.style != RecordStyle::kPlain) throw Error("the kind of record is not known yet");
    if (!rows_) {
      rows_ = block_.rows ? ArrowReader(block_, changes_)
              : is_raw_   ? RawReader(block_, changes_)
                          : CsvReader(block_, *csv_, changes_);
    }
    rows_(number);
  }

  const Layout& layout_;
  const Block& block_;
  const bool is_raw_;
  const CsvHeader* csv_;
  ChangeBuilder changes_;
  StencilReader json_{changes_};
  MessageReader messages_;
  RowReader rows_;
  Unframer unframer_{*layout_.schemas, /*may_fetch=*/false, block_.topic};
  bool has_begun_ = false;
};

}  // namespace

const CsvHeader* CsvHeaderOf(const Layout& layout, const Block& block) {
  return block.has_messages() && layout.format == InputFormat::kCsv ? &layout.csv : block.csv.get();
}

Decoded DecodeWhatFits(const Layout& layout, const Block& block, std::span<const uint32_t> records) {
  BatchDecoder decoder(layout, block, records.size(), /*new_fields=*/nullptr);
  for (size_t i = 0; i < records.size(); ++i) {
    try {
      decoder.Append(records[i]);
    } catch (const std::exception&) {
      // Arrow's builders cannot undo half a row. Starting over keeps recovery logic out of the fast path.
      return DecodeWhatFits(layout, block, records.first(i));
    }
  }
  return decoder.Finish(records.size());
}

std::vector<LayoutMismatch::NewType> FindNewFields(const Layout& layout, const Block& block,
                                                   std::span<const uint32_t> records) {
  NewFields found;
  try {
    BatchDecoder decoder(layout, block, records.size(), &found);
    for (const uint32_t record : records) decoder.Append(record);
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw;
    if (found.fields().empty())
      throw Error(fmt::format("{} is not valid JSON ({})", block.record_noun(), error.what()), {Remedy::EditInput()});
  } catch (const std::exception&) {
    if (found.fields().empty()) throw;  // Otherwise the failure may be due to a new field's dropped value.
  }
  return found.fields();
}

}  // namespace meltrun::ingest
