#include "cli/reject_search.h"

#include <absl/strings/match.h>

#include "iceberg/arrow_types.h"

namespace meltrun::cli {
namespace {

using iceberg::Literal;
using iceberg::TypeId;

// The value that a JSON row has for a column. It is null if the column could not hold it.
Literal ValueIn(const Json& row, const iceberg::Field& column) {
  for (const auto& [name, value] : row.items()) {
    if (!absl::EqualsIgnoreCase(name, column.name) || value.is_null() || value.is_structured()) continue;
    return FromText(column.type, value.is_string() ? value.get<std::string>() : value.dump()).value_or(Literal());
  }
  return {};
}

std::vector<Literal> ValuesIn(const Json& row, const iceberg::Type& columns) {
  return {std::from_range, columns.fields | std::views::transform(std::bind_front(ValueIn, std::cref(row)))};
}

}  // namespace

void RejectSearch::Mention::Add(const iceberg::Field& column, const Literal& value) {
  constexpr size_t kDistinctiveBytes = 6;
  const std::string text = ToText(column.type, value);
  const std::string escaped = Json(text).dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  const std::string either =
      fmt::format("(?:{}|{})", RE2::QuoteMeta(text), RE2::QuoteMeta(escaped.substr(1, escaped.size() - 2)));
  const std::string ended = either + R"((?:$|[^\w.]|\.(?:$|\W)))";
  if ((column.type.id == TypeId::kString || column.type.id == TypeId::kUuid) && text.size() >= kDistinctiveBytes) {
    patterns.emplace_back(R"((?:^|\W))" + ended, RE2::Latin1);
    return;
  }
  is_distinctive = false;
  patterns.emplace_back(fmt::format(R"({}\\?"\s*:\s*(?:\\?")?{}|(?:^|[,;|\t]) *"?{}"? *(?:$|[,;|\t\r\n]))",
                                    RE2::QuoteMeta(column.name), ended, either),
                        RE2::Latin1);
}

RejectSearch::RejectSearch(const optimize::FoundRows& found, const optimize::RowCondition& condition)
    : condition_(condition), key_(found.columns) {
  // Records do not have their source table as a column.
  std::erase_if(key_.fields, [](const iceberg::Field& column) { return column.name == "_source_table"; });
  for (const BatchPtr& keys : found.values) {
    for (int64_t row = 0; row < keys->num_rows(); ++row) {
      Mention& mention = mentions_.emplace_back();
      std::vector<Literal> key;
      for (const iceberg::Field& column : key_.fields) {
        const Literal& value = key.emplace_back(LiteralAt(column.type, *keys->GetColumnByName(column.name), row));
        if (!iceberg::IsNull(value)) mention.Add(column, value);
      }
      if (!mention.patterns.empty()) keys_.insert(std::move(key));
    }
  }
  const iceberg::Predicate& predicate = condition.predicate;
  for (const iceberg::Predicate& test :
       predicate.op == iceberg::Predicate::Op::kOr ? predicate.operands : std::vector{predicate}) {
    if (test.op != iceberg::Predicate::Op::kIn) continue;
    for (const Literal& value : test.values)
      mentions_.emplace_back().Add(*PathOf(condition.columns, test.field_id).field, value);
  }
}

bool RejectSearch::Matches(std::string_view text) const {
  const Json record = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return HasErasedRow(record, 0) || std::ranges::any_of(mentions_, [&](const Mention& mention) {
           return !mention.patterns.empty() && (mention.is_distinctive || !record.is_object()) &&
                  std::ranges::all_of(mention.patterns, [&](const RE2& one) { return RE2::PartialMatch(text, one); });
         });
}

bool RejectSearch::HasErasedRow(const Json& record, int depth) const {
  // The members in which change events and dumped messages have their rows.
  constexpr std::array kWrappers = {"key", "value", "payload", "before", "after", "data", "old"};
  constexpr int kDepthMax = 5;
  const auto has_it = [&](const Json& inner) { return depth < kDepthMax && HasErasedRow(inner, depth + 1); };
  if (record.is_array()) return std::ranges::any_of(record, has_it);
  if (record.is_string()) return has_it(Json::parse(record.get<std::string>(), nullptr, /*allow_exceptions=*/false));
  if (!record.is_object()) return false;
  return keys_.contains(ValuesIn(record, key_)) || MeetsCondition(record) ||
         std::ranges::any_of(kWrappers,
                             [&](const char* name) { return record.contains(name) && has_it(record[name]); });
}

bool RejectSearch::MeetsCondition(const Json& row) const {
  const iceberg::Type& columns = condition_.columns;
  const std::vector<Literal> values = ValuesIn(row, columns);
  if (std::ranges::all_of(values, iceberg::IsNull)) return false;
  const SchemaPtr schema = ToArrow(columns);
  const std::unique_ptr<arrow::ArrayBuilder> builder = MakeBatchBuilder(schema);
  Check(As<arrow::StructBuilder>(*builder).Append());
  for (int i = 0; i < std::ssize(values); ++i) AppendLiteral(columns.fields[i].type, values[i], *builder->child(i));
  const BatchPtr batch = FinishBatch(schema, *builder);
  std::array<uint8_t, 1> matches = {1};
  try {
    condition_.predicate.Evaluate(columns, *batch, matches);
    if (condition_.test) condition_.test(*batch, matches);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kFailed) throw;
    return false;  // A bad record may have a value that the condition cannot take.
  }
  return matches[0] != 0;
}

}  // namespace meltrun::cli
