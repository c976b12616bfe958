#include "pgwire/messages.h"

#include "base/text.h"

namespace meltrun::pgwire {
namespace {

// The signature, no flags and no extension.
constexpr std::string_view kBinaryCopyHeader("PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", 19);

}  // namespace

void AppendReport(std::string& out, std::string_view severity, const SqlError& error) {
  MessageWriter message(out, severity == "ERROR" || severity == "FATAL" ? 'E' : 'N');
  message.Bytes("S").String(severity).Bytes("V").String(severity).Bytes("C").String(error.code());
  message.Bytes("M").String(AsUtf8(error.what()));
  if (const std::string hint = error.hint(); !hint.empty()) message.Bytes("H").String(AsUtf8(hint));
  // Drivers also look at the name of the routine that reports it.
  if (error.what() == std::string_view(kColumnsChanged)) message.Bytes("R").String("RevalidateCachedQuery");
  message.String("");
}

void AppendDescription(std::string& out, std::span<const Column> columns, const RowFormat& format) {
  MessageWriter message(out, columns.empty() ? 'n' : 'T');
  if (!columns.empty()) message.Int16(columns.size());
  for (const auto& [i, column] : std::views::enumerate(columns)) {
    message.String(column.name).Int32(0).Int16(0);  // It is of no table.
    message.Int32(column.type).Int16(column.length).Int32(column.modifier).Int16(format.IsBinary(i));
  }
}

RowWriter::RowWriter(RowFormat format, std::span<const Column> columns) : format_(std::move(format)) {
  for (const Column& column : columns) {
    names_.push_back(column.name);
    is_quoted_.push_back(std::ranges::any_of(
        format_.quoted_columns, [&](const std::string& name) { return name == "*" || name == column.name; }));
  }
}

void RowWriter::AppendRow(std::string& out, const AppendValue& append) {
  using enum RowFormat::Kind;
  MessageWriter message(out, format_.kind == kDataRow ? 'D' : 'd');
  if (format_.kind == kDataRow || format_.kind == kCopyBinary) {
    if (std::exchange(is_first_, false) && format_.kind == kCopyBinary) message.Bytes(kBinaryCopyHeader);
    message.Int16(names_.size());
    for (size_t column = 0; column < names_.size(); ++column) {
      message.Int32(-1);
      const size_t start = out.size();
      if (append(column, out)) MessageWriter::StoreLength(out, start - 4, out.size() - start);
    }
    return;
  }
  for (size_t column = 0; column < names_.size(); ++column) {
    if (column > 0) out += format_.delimiter;
    value_.clear();
    if (!append(column, value_)) {
      out += format_.null_text;
    } else if (format_.kind == kCopyCsv) {
      AppendCsvValue(out, is_quoted_[column]);
    } else {
      AppendTextValue(out);
    }
  }
  out += '\n';
}

void RowWriter::AppendCsvValue(std::string& out, bool is_forced) const {
  const auto is_special = [&](char c) {
    return c == format_.delimiter || c == format_.quote || c == '\n' || c == '\r';
  };
  const bool ends_data = names_.size() == 1 && value_ == "\\.";
  if (!is_forced && !ends_data && value_ != format_.null_text && std::ranges::none_of(value_, is_special)) {
    out += value_;
    return;
  }
  out += format_.quote;
  for (const char c : value_) {
    if (c == format_.quote || c == format_.escape) out += format_.escape;
    out += c;
  }
  out += format_.quote;
}

void RowWriter::AppendTextValue(std::string& out) const {
  constexpr std::string_view kLetters = "btnvfr";  // For the control characters from \b to \r.
  for (const char c : value_) {
    const bool is_control = c >= '\b' && c <= '\r';
    if (is_control || c == '\\' || c == format_.delimiter) out += '\\';
    out += is_control ? kLetters[c - '\b'] : c;
  }
}

void RowWriter::AppendCopyStart(std::string& out) {
  const bool is_binary = format_.kind == RowFormat::Kind::kCopyBinary;
  {
    MessageWriter response(out, 'H');
    response.Bytes(LittleBytes(is_binary)).Int16(names_.size());
    for (size_t i = 0; i < names_.size(); ++i) response.Int16(is_binary);
  }
  if (!format_.has_header || is_binary) return;
  is_quoted_.assign(names_.size(), false);
  AppendRow(out, [&](size_t column, std::string& value) {
    value += names_[column];
    return true;
  });
}

void RowWriter::AppendCopyEnd(std::string& out, bool had_rows) const {
  if (format_.kind == RowFormat::Kind::kCopyBinary)
    MessageWriter(out, 'd').Bytes(had_rows ? "" : kBinaryCopyHeader).Int16(-1);
  AppendEmptyMessage(out, 'c');
}

}  // namespace meltrun::pgwire
