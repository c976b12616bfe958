#include "cli/row_output.h"

#include <absl/strings/str_replace.h>
#include <arrow/io/stdio.h>
#include <arrow/ipc/writer.h>
#include <re2/re2.h>
#include <unistd.h>

#include <iostream>

#include "base/ahead.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/terminal.h"
#include "iceberg/arrow_types.h"
#include "iceberg/json_value.h"
#include "iceberg/projection.h"
#include "iceberg/variant_columns.h"
#include "parquet/writer.h"
#include "sql/engine.h"

namespace meltrun::cli {
namespace {

using iceberg::Field;
using iceberg::Type;
using iceberg::TypeId;
using Next = std::function<BatchPtr()>;

void PrintTable(const Type& row, const Next& next) {
  std::vector<TextTable::Column> columns;
  for (const Field& field : row.fields) {
    const TypeId id = field.type.id;
    columns.push_back(
        {field.name, id == TypeId::kInt || id == TypeId::kLong || id == TypeId::kDecimal || field.type.is_floating()});
  }
  TextTable table(columns);
  int64_t count = 0;
  while (const BatchPtr batch = next()) {
    const arrow::ArrayVector& arrays = batch->columns();
    for (int64_t i = 0; i < batch->num_rows(); ++i) {
      std::vector<std::string> cells;
      for (size_t c = 0; c < arrays.size(); ++c)
        cells.push_back(arrays[c]->IsNull(i) ? "NULL" : CellText(row.fields[c].type, *arrays[c], i));
      table.Add(std::move(cells));
      if (++count % 2000 == 0) table.Flush();
    }
  }
  table.Flush();
  Print(fmt::format("({})\n", Counted(count, "row")));
}

// Turning rows into text costs more than reading them, so the pool does that for several batches at a time.
// `text_of` is told whether its batch is the first. Returns whether there was any row.
bool PrintInOrder(const Next& next, ThreadPool& pool,
                  const std::function<std::string(const arrow::RecordBatch&, bool)>& text_of) {
  std::deque<Ahead<std::string>> texts;
  const auto print_all_but = [&](size_t held) {
    for (; texts.size() > held; texts.pop_front()) Print(texts.front().Get());
  };
  bool first = true;
  while (const BatchPtr batch = next()) {
    if (batch->num_rows() == 0) continue;
    // Rows that trickle in are not held back.
    const bool waits = !first && batch->num_rows() >= 1024 && pool.size() > 1;
    texts.emplace_back(waits ? &pool : nullptr, [&text_of, batch, first] { return text_of(*batch, first); });
    print_all_but(waits ? pool.size() : 0);
    first = false;
  }
  print_all_but(0);
  return !first;
}

// An empty string is quoted, to tell it from null.
std::string CsvField(std::string text) {
  if (!text.empty() && text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
}

// A spreadsheet would run such a value as a formula, even within quotes. Nor may a formula follow a semicolon or a tab,
// since some spreadsheets take those as delimiters.
std::string SafeCsvField(std::string text) {
  static const RE2 kFormulaStart(R"((^|[;\t\r\n])([ "]*[=+\-@]))");
  RE2::GlobalReplace(&text, kFormulaStart, R"(\1'\2)");
  return CsvField(std::move(text));
}

void PrintCsv(const Type& row, ThreadPool& pool, const Next& next, std::string (*text_field)(std::string)) {
  Print(fmt::format("{}\n", fmt::join(row.ChildNames() | std::views::transform(text_field), ",")));
  PrintInOrder(next, pool, [&](const arrow::RecordBatch& batch, bool) {
    const arrow::ArrayVector& arrays = batch.columns();
    std::string out;
    for (int64_t i = 0; i < batch.num_rows(); ++i) {
      for (size_t c = 0; c < arrays.size(); ++c) {
        const Type& type = row.fields[c].type;
        const auto field = type.id == TypeId::kString || !type.is_comparable() ? text_field : CsvField;
        if (arrays[c]->IsValid(i)) out += field(CellText(type, *arrays[c], i));
        out += c + 1 < arrays.size() ? ',' : '\n';
      }
    }
    return out;
  });
}

void PrintJsonRows(const Type& row, ThreadPool& pool, const Next& next, bool as_array) {
  std::vector<std::string> labels;
  for (const Field& field : row.fields) {
    std::string label = labels.empty() ? "{" : ",";
    AppendJsonString(label, field.name);
    labels.push_back(label + ":");
  }
  const bool any = PrintInOrder(next, pool, [&](const arrow::RecordBatch& batch, bool first) {
    const arrow::ArrayVector& arrays = batch.columns();
    std::string out;
    for (int64_t i = 0; i < batch.num_rows(); ++i, first = false) {
      if (as_array) out += first ? "[\n" : ",\n";
      for (size_t c = 0; c < arrays.size(); ++c) {
        const Field& field = row.fields[c];
        out += labels[c];
        if (field.type.id == TypeId::kDecimal && field.attributes.contains(sql::kWholeNumberAttribute)) {
          out += CellText(field.type, *arrays[c], i);
        } else {
          AppendAsJson(out, field.type, *arrays[c], i);
        }
      }
      out += as_array ? "}" : "}\n";
    }
    return out;
  });
  if (as_array) Print(any ? "\n]\n" : "[]\n");
}

// DuckDB names list elements and time zones its own way, and a file needs one schema throughout.
void ForEachConformed(const Type& row, const Next& next, const std::function<void(const BatchPtr&)>& write) {
  const iceberg::Projection conform(row, row, iceberg::Projection::Match::kByName);
  while (const BatchPtr batch = next()) write(conform(*batch));
}

void PrintParquet(const Type& row, const Next& next) {
  const iceberg::VariantSplitter split(*ToArrow(row));
  parquet::Writer writer(split.schema(), {}, Print);
  ForEachConformed(row, next, [&](const BatchPtr& batch) { writer.Write(split(batch)); });
  writer.Close();
}

void PrintArrow(const Type& row, const Next& next) {
  arrow::io::StdoutStream out;
  const iceberg::VariantSplitter split(*ToArrow(row));
  const auto writer = Unwrap(arrow::ipc::MakeStreamWriter(&out, split.schema()));
  ForEachConformed(row, next, [&](const BatchPtr& batch) { Check(writer->WriteRecordBatch(*split(batch))); });
  Check(writer->Close());
  if (!std::cout.flush()) throw Error::System("write to", "standard output");
}

}  // namespace

Option FormatOption() { return {"--format", "FORMAT", "table (default), csv, csv-safe, jsonl, parquet or arrow"}; }

RowFormat ChooseFormat(const Arguments& arguments, bool wants_json) {
  using enum RowFormat;
  if (wants_json && !arguments.Has("--format")) return kJsonArray;
  const auto format = arguments.Choice<RowFormat>("--format", {{"table", kTable},
                                                               {"csv", kCsv},
                                                               {"csv-safe", kSafeCsv},
                                                               {"jsonl", kJsonLines},
                                                               {"parquet", kParquet},
                                                               {"arrow", kArrow}});
  if ((format == kParquet || format == kArrow) && isatty(STDOUT_FILENO) == 1) {
    throw Error::Usage("that format is not for a terminal",
                       fmt::format("Send it to a file: > rows.{}", arguments.Text("--format")));
  }
  return format;
}

void PrintRows(RowFormat format, const Type& row, ThreadPool& pool, const Next& next) {
  switch (format) {
    case RowFormat::kTable: return PrintTable(row, next);
    case RowFormat::kCsv: return PrintCsv(row, pool, next, CsvField);
    case RowFormat::kSafeCsv: return PrintCsv(row, pool, next, SafeCsvField);
    case RowFormat::kJsonLines: return PrintJsonRows(row, pool, next, false);
    case RowFormat::kJsonArray: return PrintJsonRows(row, pool, next, true);
    case RowFormat::kParquet: return PrintParquet(row, next);
    case RowFormat::kArrow: return PrintArrow(row, next);
  }
}

}  // namespace meltrun::cli
