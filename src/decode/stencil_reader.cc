#include "decode/stencil_reader.h"

#include <absl/strings/numbers.h>

#include "decode/json_reader.h"

namespace meltrun::ingest {
namespace {

// Making a pattern takes about as long as the pattern saves on this many records.
constexpr int64_t kMatchesPerMiss = 8;
constexpr int64_t kPatternsMax = 6;

// The text of the string or boolean in `hole`, or "" for a null or no hole. Empty if the value needs the parser.
std::optional<std::string_view> StringOrBooleanIn(const Stencil& stencil, std::optional<size_t> hole) {
  if (!hole || stencil[*hole].kind == Scalar::Kind::kNull) return "";
  if (stencil[*hole].kind == Scalar::Kind::kString) return stencil[*hole].unquoted();
  if (stencil[*hole].kind == Scalar::Kind::kBoolean) return stencil[*hole].text;
  return std::nullopt;
}

}  // namespace

void StencilReader::Read(std::string_view record) {
  if (missed_ > kPatternsMax + matched_) patterns_.clear();
  for (auto pattern = patterns_.begin(); pattern != patterns_.end(); ++pattern) {
    if (!pattern->stencil.Matches(record)) continue;
    if (!Apply(*pattern)) {
      ReadJsonValue(record, changes_);
      return;
    }
    if (pattern != patterns_.begin()) patterns_.splice(patterns_.begin(), patterns_, pattern);
    ++matched_;
    return;
  }
  const bool stands_for_others = ReadJsonValue(record, changes_) && !changes_.is_tombstone();
  if (stands_for_others && missed_++ < kPatternsMax + matched_ / kMatchesPerMiss) AddPattern(record);
}

// Makes a pattern of a record that has just been read, so the record is valid and its schema is accepted.
void StencilReader::AddPattern(std::string_view record) try {
  Pattern pattern{Stencil(record)};
  simdjson::ondemand::document document = IterateJson(record);
  Members top(document.get_object());
  if (layout_.dialect.wrapped) {
    top.ForEach([&, has_payload = false](std::string_view name, Members::Value& value) mutable {
      if (name == "schema") return;
      if (name != "payload") return pattern.stencil.AddHoles(value);
      if (std::exchange(has_payload, true)) throw UnsupportedRecord();
      BindPayload(Members(value.get_object()), pattern);
    });
  } else {
    BindPayload(top, pattern);
  }
  patterns_.push_front(std::move(pattern));
  if (std::ssize(patterns_) > kPatternsMax) patterns_.pop_back();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): records like this one will be parsed.
}

void StencilReader::BindPayload(Members payload, Pattern& pattern) {
  const RecordStyle style = layout_.dialect.style;
  if (style == RecordStyle::kEnvelope) return BindEnvelope(payload, pattern);
  if (style != RecordStyle::kPlain && style != RecordStyle::kFlattened) throw UnsupportedRecord();
  pattern.row = BindStruct(payload, changes_.rows(), pattern);
}

void StencilReader::BindEnvelope(Members envelope, Pattern& pattern) {
  envelope.ForEach([&](std::string_view name, Members::Value& value) {
    if (name == "op") {
      if (pattern.operation || !value.is_scalar()) throw UnsupportedRecord();
      pattern.operation = pattern.stencil.AddHole(value);
    } else if (name == "source" && value.type() == simdjson::ondemand::json_type::object) {
      // The source table's name gets no holes, so that an event of another table is parsed and checked.
      Members(value.get_object()).ForEach([&](std::string_view member, Members::Value& part) {
        if (member == "ts_ms" && part.is_scalar() && changes_.origins().wants_time()) {
          pattern.time = pattern.stencil.AddHole(part);
        } else if (!layout_.checks_source() || !NamesSource(member, /*is_flattened=*/false)) {
          pattern.stencil.AddHoles(part);
        }
      });
    } else if (name != "before" && name != "after") {
      pattern.stencil.AddHoles(value);
    } else if (!value.is_null()) {
      const bool is_key = name == "before" && changes_.upserts();
      std::optional<Cell>& image = is_key ? pattern.old_key : name == "before" ? pattern.old_row : pattern.row;
      if (image) throw UnsupportedRecord();
      image = BindStruct(Members(value.get_object()), is_key ? changes_.keys() : changes_.rows(), pattern);
    }
  });
}

StencilReader::Cell StencilReader::BindStruct(Members members, ValueDecoder& target, Pattern& pattern) {
  const bool is_flattened = layout_.dialect.style == RecordStyle::kFlattened && &target == &changes_.rows();
  Cell cell{&target};
  members.ForEach([&](std::string_view name, Members::Value& value) {
    if (name.contains('\\')) throw UnsupportedRecord();
    ValueDecoder* column = target.FindMember(name);
    if (std::ranges::contains(cell.members, column, &Cell::column)) throw UnsupportedRecord();
    const bool is_operation_member = is_flattened && (name == "__op" || name == "__deleted");
    if (is_flattened && layout_.checks_source() && NamesSource(name, /*is_flattened=*/true)) {
      if (column) throw UnsupportedRecord();
      return;
    }
    if (!column && !is_operation_member) return pattern.stencil.AddHoles(value);
    if (!value.is_scalar()) {
      if (is_operation_member || column->type().id != iceberg::TypeId::kStruct) throw UnsupportedRecord();
      return cell.members.push_back(BindStruct(Members(value.get_object()), *column, pattern));
    }
    const size_t hole = pattern.stencil.AddHole(value);
    if (column) cell.members.push_back({column, hole});
    if (is_operation_member && std::exchange(name == "__op" ? pattern.operation : pattern.deleted, hole))
      throw UnsupportedRecord();
  });
  return cell;
}

// Appends the record that has just matched `pattern`. Returns false, having done nothing, if it must be parsed after
// all.
bool StencilReader::Apply(const Pattern& pattern) {
  const RecordStyle style = layout_.dialect.style;
  std::optional<std::string_view> operation = StringOrBooleanIn(pattern.stencil, pattern.operation);
  if (!operation) return false;
  if (style == RecordStyle::kFlattened) {
    const std::optional<std::string_view> deleted = StringOrBooleanIn(pattern.stencil, pattern.deleted);
    if (!deleted) return false;
    operation = changes_.FlattenedOperation(*operation, *deleted);
    if (changes_.TakesOnlyKey(*operation)) return false;
  }
  if (int64_t time_ms = 0; pattern.time && absl::SimpleAtoi(pattern.stencil[*pattern.time].text, &time_ms))
    changes_.origins().SetEventTime(time_ms);
  if (pattern.old_key) {
    Append(*pattern.old_key, pattern.stencil);
    changes_.AcceptOldKey();
  }
  const bool keeps_old_row = style == RecordStyle::kEnvelope && changes_.AppendsOldRow(*operation);
  if (const std::optional<Cell>& row = keeps_old_row ? pattern.old_row : pattern.row) {
    Append(*row, pattern.stencil);
    changes_.AcceptRow();
  }
  if (style != RecordStyle::kPlain) changes_.ApplyOperation(*operation);
  return true;
}

void StencilReader::Append(const Cell& cell, const Stencil& stencil) {
  ValueDecoder& target = *cell.column;
  target.BeginStruct();
  for (const Cell& member : cell.members) {
    ValueDecoder& column = target.BeginMember(*member.column);
    if (member.hole) {
      column.Append(stencil[*member.hole]);
    } else {
      Append(member, stencil);
    }
  }
  target.EndStruct();
}

}  // namespace meltrun::ingest
