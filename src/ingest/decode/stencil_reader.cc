#include "ingest/decode/stencil_reader.h"

#include "ingest/decode/json_reader.h"

namespace meltrun::ingest {
namespace {

// Learning takes about as long as a pattern saves on this many records.
constexpr int64_t kMatchesPerMiss = 8;
constexpr int64_t kPatternsMax = 6;

// What an operation or a flag says, unless it takes a parser to tell.
std::optional<std::string_view> WordIn(const Stencil& stencil, std::optional<size_t> hole) {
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
  if (stands_for_others && missed_++ < kPatternsMax + matched_ / kMatchesPerMiss) Learn(record);
}

// From a record that has been read, so it is valid and its schema is known.
void StencilReader::Learn(std::string_view record) try {
  Pattern pattern{Stencil(record)};
  simdjson::ondemand::document document = IterateJson(record);
  Members top(document.get_object());
  if (layout_.dialect.wrapped) {
    top.ForEach([&, has_payload = false](std::string_view name, Members::Value& value) mutable {
      if (name == "schema") return;
      if (name != "payload") return pattern.stencil.PunchAll(value);
      if (std::exchange(has_payload, true)) throw Irregular();
      BindPayload(Members(value.get_object()), pattern);
    });
  } else {
    BindPayload(top, pattern);
  }
  patterns_.push_front(std::move(pattern));
  if (std::ssize(patterns_) > kPatternsMax) patterns_.pop_back();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its like will be parsed.
}

void StencilReader::BindPayload(Members payload, Pattern& pattern) {
  const Shape shape = layout_.dialect.shape;
  if (shape == Shape::kEnvelope) return BindEnvelope(payload, pattern);
  if (shape != Shape::kPlain && shape != Shape::kFlattened) throw Irregular();
  pattern.row = BindStruct(payload, changes_.rows(), pattern);
}

void StencilReader::BindEnvelope(Members envelope, Pattern& pattern) {
  envelope.ForEach([&](std::string_view name, Members::Value& value) {
    if (name == "op") {
      if (pattern.operation || !value.is_scalar()) throw Irregular();
      pattern.operation = pattern.stencil.Punch(value);
    } else if (name == "source" && layout_.checks_source() && value.type() == simdjson::ondemand::json_type::object) {
      // The source table's name gets no holes, so that an event of another table is parsed and checked.
      Members(value.get_object()).ForEach([&](std::string_view member, Members::Value& part) {
        if (!NamesSource(member, /*is_flattened=*/false)) pattern.stencil.PunchAll(part);
      });
    } else if (name != "before" && name != "after") {
      pattern.stencil.PunchAll(value);
    } else if (!value.is_null()) {
      const bool is_key = name == "before" && changes_.upserts();
      std::optional<Cell>& image = is_key ? pattern.old_key : name == "before" ? pattern.old_row : pattern.row;
      if (image) throw Irregular();
      image = BindStruct(Members(value.get_object()), is_key ? changes_.keys() : changes_.rows(), pattern);
    }
  });
}

StencilReader::Cell StencilReader::BindStruct(Members members, ValueDecoder& target, Pattern& pattern) {
  const bool is_flattened = layout_.dialect.shape == Shape::kFlattened && &target == &changes_.rows();
  Cell cell{&target};
  members.ForEach([&](std::string_view name, Members::Value& value) {
    ValueDecoder* column = name.contains('\\') ? throw Irregular() : target.FindMember(name);
    if (std::ranges::contains(cell.members, column, &Cell::column)) throw Irregular();
    const bool is_word = is_flattened && (name == "__op" || name == "__deleted");
    if (is_flattened && layout_.checks_source() && NamesSource(name, /*is_flattened=*/true)) {
      if (column) throw Irregular();
      return;
    }
    if (!column && !is_word) return pattern.stencil.PunchAll(value);
    if (!value.is_scalar()) {
      if (is_word || column->type().id != iceberg::TypeId::kStruct) throw Irregular();
      return cell.members.push_back(BindStruct(Members(value.get_object()), *column, pattern));
    }
    const size_t hole = pattern.stencil.Punch(value);
    if (column) cell.members.push_back({column, hole});
    if (is_word && std::exchange(name == "__op" ? pattern.operation : pattern.deleted, hole)) throw Irregular();
  });
  return cell;
}

// False, having done nothing, if the record has to be parsed after all.
bool StencilReader::Apply(const Pattern& pattern) {
  const Shape shape = layout_.dialect.shape;
  std::optional<std::string_view> operation = WordIn(pattern.stencil, pattern.operation);
  if (!operation) return false;
  if (shape == Shape::kFlattened) {
    const std::optional<std::string_view> deleted = WordIn(pattern.stencil, pattern.deleted);
    if (!deleted) return false;
    operation = changes_.FlattenedOperation(*operation, *deleted);
    if (changes_.TakesOnlyKey(*operation)) return false;
  }
  if (pattern.old_key) {
    Append(*pattern.old_key, pattern.stencil);
    changes_.NoteOldKey();
  }
  const bool keeps_old_row = shape == Shape::kEnvelope && changes_.AppendsOldRow(*operation);
  if (const std::optional<Cell>& row = keeps_old_row ? pattern.old_row : pattern.row) {
    Append(*row, pattern.stencil);
    changes_.NoteRow();
  }
  if (shape != Shape::kPlain) changes_.Apply(*operation);
  return true;
}

void StencilReader::Append(const Cell& cell, const Stencil& stencil) {
  ValueDecoder& target = *cell.column;
  target.BeginStruct();
  for (const Cell& member : cell.members) {
    ValueDecoder& column = target.TurnOf(*member.column);
    member.hole ? column.Append(stencil[*member.hole]) : Append(member, stencil);
  }
  target.EndStruct();
}

}  // namespace meltrun::ingest
