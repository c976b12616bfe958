#include "transform/tiles.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <array>

#include "base/bytes.h"
#include "base/datetime.h"
#include "base/error.h"
#include "base/text.h"
#include "iceberg/arrow_types.h"
#include "iceberg/values.h"

namespace meltrun::ingest {
namespace {

using iceberg::Literal;
using iceberg::Type;
using namespace iceberg::type_ids;
using Function = Tiles::Aggregate::Kind;

constexpr std::array<std::string_view, 5> kFunctionNames = {"count", "sum", "min", "max", "distinct"};

Type TypeOfAggregate(const Tiles::Aggregate& aggregate, const Type& input, bool is_untyped) {
  if (aggregate.kind == Function::kCount) return {kLong};
  const bool is_sum = aggregate.kind == Function::kSum;
  if (!is_sum && input.is_comparable()) return aggregate.kind == Function::kDistinct ? Type{kBinary} : input;
  if (is_sum && (is_untyped || input.id == kInt || input.id == kLong)) return {kLong};
  if (is_sum && input.is_floating()) return {kDouble};
  if (is_sum && input.id == kDecimal) return Type::Decimal(kDecimalPrecisionMax, input.scale);
  throw Error::Usage(
      fmt::format("tiles: {} cannot be taken of column {}, which is of type {}",
                  kFunctionNames[static_cast<size_t>(aggregate.kind)], aggregate.column, ToString(input)),
      "If it holds numbers as text, declare its type with --schema.");
}

template <class Number>
bool AddOverflows(Number& sum, Number more) {
  if constexpr (std::is_same_v<Number, double>) {
    sum += more;
    return false;
  } else {
    return __builtin_add_overflow(sum, more, &sum) ||
           (std::is_same_v<Number, Int128> && !Decimal{sum, 0}.As(kDecimalPrecisionMax, 0));
  }
}

}  // namespace

Tiles::Aggregate Tiles::Aggregate::Parse(const std::string& text) {
  static const RE2 kForm(R"((?i)(\w+)\s*(?:\(\s*(.*?)\s*\))?(?:\s+as\s+(\S+))?)");
  std::string function;
  Aggregate aggregate;
  RE2::FullMatch(text, kForm, &function, &aggregate.column, &aggregate.name);
  absl::AsciiStrToLower(&function);
  const auto* known = std::ranges::find(kFunctionNames, function);
  aggregate.column = aggregate.column == "*" ? "" : std::string(Unquoted(aggregate.column));
  if (known == kFunctionNames.end() || (aggregate.column.empty() && function != "count")) {
    throw Error::Usage(fmt::format("\"{}\" is no aggregate", text),
                       "Write count, count(c), sum(c), min(c), max(c) or distinct(c), perhaps followed by: as NAME.");
  }
  aggregate.kind = static_cast<Kind>(known - kFunctionNames.begin());
  if (aggregate.name.empty()) aggregate.name = aggregate.column.empty() ? function : function + "_" + aggregate.column;
  return aggregate;
}

std::vector<std::string> Tiles::Options::Inputs() const {
  std::vector<std::string> names = {time};
  names.append_range(by);
  for (const Aggregate& aggregate : aggregates) {
    if (!aggregate.column.empty()) names.push_back(aggregate.column);
  }
  return names;
}

Properties Tiles::Options::Meanings() const {
  Properties meanings = {{"bucket", fmt::format("every {}ms of {}", every.count(), time)}};
  for (const Aggregate& one : aggregates)
    meanings[one.name] = fmt::format("{}({})", kFunctionNames[static_cast<size_t>(one.kind)], one.column);
  return meanings;
}

Tiles::Tiles(Options options, RowSchema& schema) : options_(std::move(options)) {
  if (!schema.key.empty())
    throw Error::Usage("tiles sum up rows that never change, and these records change rows",
                       "To count the events themselves, use --write-mode append.");
  const Type& input = schema.row;
  time_ = PathNamed(input, options_.time).field->type;
  if (!time_.is_timestamp()) {
    throw Error::Usage(
        fmt::format("tiles: column {} is of type {}, and not a timestamp", options_.time, ToString(time_)),
        fmt::format(R"(Declare it, like --schema "{0} timestamptz" for text or "{0} timestamptz millis" for numbers.)",
                    options_.time));
  }
  const auto add = [&](const std::string& name, const Type& type) {
    if (row_.Child(name))
      throw Error::Usage(fmt::format("tiles: two columns would be called {}", name),
                         "Name an aggregate, like: count as n.");
    row_.fields.push_back({.name = name, .type = type});
  };
  add("bucket", {time_.has_zone() ? kTimestampTz : kTimestamp});
  for (const std::string& name : options_.by) {
    const iceberg::Field& field = *PathNamed(input, name).field;
    if (!field.type.is_comparable())
      throw Error::Usage(fmt::format("tiles: rows cannot be grouped by column {}, which is nested", name));
    add(field.name, field.type);
  }
  for (const Aggregate& aggregate : options_.aggregates) {
    const Type type = aggregate.column.empty() ? Type() : PathNamed(input, aggregate.column).field->type;
    add(aggregate.name, TypeOfAggregate(aggregate, type, schema.is_untyped({aggregate.column})));
    columns_.push_back({aggregate, type});
  }
  schema.row = row_;
}

ArrayPtr Tiles::BucketsOf(const arrow::Array& times) const {
  const int64_t width = options_.every.count() * (kMillisecond / kMicrosecond);
  const int64_t per_microsecond = kMicrosecond / time_.time_unit();
  arrow::TimestampBuilder starts(ToArrow(row_.fields[0])->type(), arrow::default_memory_pool());
  for (int64_t row = 0; row < times.length(); ++row) {
    const int64_t micros = FloorDivide(times.data()->GetValues<int64_t>(1)[row], per_microsecond);
    Check(times.IsNull(row) ? starts.AppendNull() : starts.Append(FloorDivide(micros, width) * width));
  }
  return Unwrap(starts.Finish());
}

int64_t Tiles::Apply(table::ChangeBatch& changes) {
  const BatchPtr batch = std::exchange(changes.rows, changes.rows->Slice(0, 0));
  const arrow::RecordBatch& rows = *batch;
  const Type input = iceberg::FromArrow(*rows.schema());
  const auto column_named = [&](const std::string& name) { return iceberg::ColumnAt(rows, PathNamed(input, name)); };
  arrow::ArrayVector group = {BucketsOf(*column_named(options_.time))};
  for (const std::string& name : options_.by) group.push_back(column_named(name));

  std::vector<int32_t> tiles;
  std::vector<int32_t> firsts;
  for (const table::Key& key : table::KeysOf(group)) {
    const auto [tile, is_new] = tile_of_key_.try_emplace(key, static_cast<int32_t>(tile_of_key_.size()));
    if (is_new) firsts.push_back(static_cast<int32_t>(tiles.size()));
    tiles.push_back(tile->second);
  }
  if (!firsts.empty()) {
    const SchemaPtr schema = ToArrow(Type::Struct({std::from_range, row_.fields | std::views::take(group.size())}));
    groups_.push_back(TakeRows(arrow::RecordBatch::Make(schema, rows.num_rows(), group), firsts));
    bytes_ += BytesOf(*groups_.back()) + std::ssize(firsts) * 48 * (1 + std::ssize(columns_));
  }
  for (Column& column : columns_) {
    const Function function = column.aggregate.kind;
    if (function == Function::kDistinct) column.sketches.resize(tile_of_key_.size());
    column.values.resize(tile_of_key_.size(), function == Function::kCount ? Literal(int64_t{0}) : Literal());
    const ArrayPtr values = column.aggregate.column.empty() ? nullptr : column_named(column.aggregate.column);
    if (function == Function::kCount) {
      for (size_t row = 0; row < tiles.size(); ++row)
        std::get<int64_t>(column.values[tiles[row]]) += !values || values->IsValid(static_cast<int64_t>(row)) ? 1 : 0;
    } else if (values && values->null_count() < values->length()) {
      Accumulate(column, *values, tiles);
    }
  }
  return 0;
}

void Tiles::Accumulate(Column& column, const arrow::Array& values, std::span<const int32_t> tiles) {
  const Function function = column.aggregate.kind;
  iceberg::VisitValues(values, [&]<class Stored>(const Stored&, auto value_at) {
    for (int64_t row = 0; row < values.length(); ++row) {
      if (values.IsNull(row)) continue;
      const auto value = value_at(row);
      Literal& state = column.values[tiles[row]];
      if (function == Function::kDistinct) {
        Hll& sketch = column.sketches[tiles[row]];
        bytes_ -= static_cast<int64_t>(sketch.memory_bytes());
        if constexpr (std::is_same_v<Stored, std::string>) {
          sketch.Add(value);
        } else {
          sketch.Add(BytesOf<Stored>({&value, 1}));
        }
        bytes_ += static_cast<int64_t>(sketch.memory_bytes());
      } else if (iceberg::IsNull(state)) {
        state = Stored(value);
      } else if (function != Function::kSum) {
        const decltype(value) held = std::get<Stored>(state);
        if (function == Function::kMin ? iceberg::ValueLess()(value, held) : iceberg::ValueLess()(held, value))
          state = Stored(value);
      } else if constexpr (!std::is_same_v<Stored, std::string> && !std::is_same_v<Stored, bool>) {
        if (!AddOverflows(std::get<Stored>(state), value)) continue;
        throw Error(fmt::format("the sum of column {} in one tile is too large for its type", column.aggregate.column),
                    fmt::format("Declare a wider one, like --schema \"{} decimal(38,0)\".", column.aggregate.column),
                    ErrorKind::kUnsafe);
      }
    }
  });
}

BatchPtr Tiles::HeldRows() const {
  if (groups_.empty()) return nullptr;
  const BatchPtr groups = Concatenate(groups_[0]->schema(), groups_);
  arrow::ArrayVector arrays = groups->columns();
  for (const Column& column : columns_) {
    const iceberg::Field& field = row_.fields[arrays.size()];
    const auto builder = Unwrap(arrow::MakeBuilder(ToArrow(field)->type()));
    for (size_t tile = 0; tile < column.values.size(); ++tile)
      AppendLiteral(field.type, column.sketches.empty() ? column.values[tile] : column.sketches[tile].ToBytes(),
                    *builder);
    arrays.push_back(Unwrap(builder->Finish()));
  }
  return arrow::RecordBatch::Make(ToArrow(row_), groups->num_rows(), std::move(arrays));
}

void Tiles::ForgetHeldRows() {
  for (Column& column : columns_) column = {column.aggregate, column.input};
  groups_.clear();
  tile_of_key_ = {};
  bytes_ = 0;
}

}  // namespace meltrun::ingest
