#include "table/write/fill_in.h"

#include <arrow/array/concatenate.h>
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "iceberg/arrow_types.h"
#include "iceberg/json_value.h"

namespace meltrun::table {
namespace {

using iceberg::Field;

class Filler {
 public:
  Filler(const FoldedChanges& folded, const FillContext& context) : folded_(folded), context_(context) {
    ReadStoredRows();
    for (int32_t key = 0; key < std::ssize(folded.keys); ++key) {
      if (folded.row_of_key[key] != kNowhere || HasForeignValue(key)) survivors_.push_back(key);
    }
    std::ranges::sort(survivors_, {}, [&](int32_t key) { return folded.value_of_key[key]; });
  }

  FoldedChanges Fill() const {
    arrow::ArrayVector columns;
    const BatchPtr changed = folded_.rows.Whole();
    for (int i = 0; const Field& field : context_.row.fields) {
      columns.push_back(Column(field, changed->column(i++)));
      if (field.required && columns.back()->null_count() > 0) {
        throw Error(fmt::format("column {} is required, and a partial update would leave it null", field.name),
                    "Make the columns optional that are not part of the key.");
      }
    }
    const SchemaPtr& schema = folded_.rows.schema;
    FoldedChanges filled{.rows = {schema, {arrow::RecordBatch::Make(schema, std::ssize(survivors_), columns)}},
                         .keys = folded_.keys,
                         .row_of_key = std::vector(folded_.keys.size(), kNowhere),
                         .key_values = folded_.key_values,
                         .value_of_key = folded_.value_of_key,
                         .replacing_values = folded_.replacing_values};
    for (int32_t row = 0; const int32_t key : survivors_)
      filled.surviving_rows.push_back(filled.row_of_key[key] = row++);
    return filled;
  }

 private:
  using Origin = FoldedChanges::Origin;
  static constexpr int32_t kNowhere = ChangeBatch::kNone;

  bool IsForeign(const Field& field) const { return std::ranges::contains(context_.foreign, field.name); }

  void ReadStoredRows() {
    for (const Field& field : context_.row.fields) {
      if (IsForeign(field) || folded_.origins.contains(field.name)) stored_type_.fields.push_back(field);
    }
    std::vector<bool> is_needed(folded_.keys.size(), !context_.foreign.empty());
    for (const Origin& origin : folded_.origins | std::views::values | std::views::join) {
      if (origin.stored_key != kNowhere) is_needed[origin.stored_key] = true;
    }
    std::vector<Key> keys;
    for (size_t key = 0; key < is_needed.size(); ++key) {
      if (is_needed[key]) keys.push_back(folded_.keys[key]);
    }
    const StoredRows found = context_.read(keys, stored_type_);
    stored_.rows = found.rows;
    for (size_t next = 0; const bool was_sought : is_needed)
      stored_.row_of_key.push_back(was_sought ? found.row_of_key[next++] : kNowhere);
  }

  bool HasForeignValue(int32_t key) const {
    const int32_t row = stored_.row_of_key[key];
    for (int i = 0; row != kNowhere && i < stored_.rows->num_columns(); ++i) {
      if (stored_.rows->column(i)->IsValid(row) && IsForeign(stored_type_.fields[i])) return true;
    }
    return false;
  }

  ArrayPtr KeyColumn(const Field& part) const {
    std::vector<int32_t> picks;
    for (const int32_t key : survivors_) picks.push_back(folded_.value_of_key[key]);
    return TakeRows(*folded_.key_values->column(static_cast<int>(&part - context_.key.fields.data())), picks);
  }

  ArrayPtr Column(const Field& field, const ArrayPtr& changed) const {
    const Field* key_part = context_.key.Child(field.id);
    if (key_part != nullptr && !folded_.origins.contains(field.name)) return KeyColumn(*key_part);
    std::vector<int32_t> picks;
    // The choices are the changed rows, then a null, then the stored rows.
    arrow::ArrayVector choices = {changed, Unwrap(arrow::MakeArrayOfNull(changed->type(), 1))};
    if (stored_type_.Child(field.id)) choices.push_back(stored_.rows->GetColumnByName(field.name));
    const auto null = static_cast<int32_t>(changed->length());
    const auto traced = folded_.origins.find(field.name);
    const bool is_foreign = IsForeign(field);
    std::vector<std::tuple<const ChangesPtr*, int64_t, int32_t, const Error*>> lost;
    for (const int32_t key : survivors_) {
      const Origin origin = is_foreign                        ? Origin{.stored_key = key}
                            : traced != folded_.origins.end() ? traced->second[key]
                                                              : Origin{folded_.row_of_key[key]};
      const int32_t stored = origin.stored_key == kNowhere ? kNowhere : stored_.row_of_key[origin.stored_key];
      // Another writer may have made the row, without this column.
      const bool is_stored = stored != kNowhere && (context_.foreign.empty() || choices.back()->IsValid(stored));
      if (origin.batch != nullptr && origin.row == kNowhere && !is_stored)
        lost.emplace_back(origin.batch, origin.change->offset, key, origin.change->reason);
      picks.push_back(origin.row != kNowhere ? origin.row : stored != kNowhere ? null + 1 + stored : null);
    }
    if (!lost.empty()) {
      const auto [batch, offset, key, reason] = std::ranges::min(lost);
      throw LostValue(reason != nullptr
                          ? *reason
                          : LackOfValue(field, context_.key, *folded_.key_values, folded_.value_of_key[key]),
                      (*batch)->stream, offset);
    }
    if (key_part != nullptr) return KeyColumn(*key_part);
    return TakeRows(*Unwrap(arrow::Concatenate(choices)), picks);
  }

  const FoldedChanges& folded_;
  const FillContext& context_;
  iceberg::Type stored_type_ = iceberg::Type::Struct({});
  StoredRows stored_;
  std::vector<int32_t> survivors_;  // Keys that end with a row, in the order of their last changes.
};

}  // namespace

StoredRows StoredRows::None(size_t keys, const iceberg::Type& columns) {
  return {Concatenate(ToArrow(columns), {}), std::vector(keys, ChangeBatch::kNone)};
}

Error LackOfValue(const Field& column, const iceberg::Type& key, const arrow::RecordBatch& keys, int32_t row) {
  std::string shown;
  AppendAsJson(shown, key, *Unwrap(keys.ToStructArray()), row);
  return Error(fmt::format("column {} of the row {} holds a placeholder for a large value that did not change, and "
                           "the table has no such row to take it from",
                           column.name, shown),
               "Run ALTER TABLE ... REPLICA IDENTITY FULL in PostgreSQL so that later events carry such values, and "
               "have this row sent again.",
               ErrorKind::kUnsafe);
}

std::vector<std::string> ColumnsLackedBy(const iceberg::Type& writer_row, const iceberg::Type& table_row) {
  std::vector<std::string> names = table_row.ChildNames();
  std::erase_if(names, [&](const std::string& name) { return writer_row.Child(name) != nullptr; });
  return names;
}

FoldedChanges FillIn(const FoldedChanges& folded, const FillContext& context) { return Filler(folded, context).Fill(); }

}  // namespace meltrun::table
