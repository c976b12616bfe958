#include "pgwire/copy_command.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "base/text.h"
#include "pgwire/settings.h"
#include "pgwire/sql_error.h"

namespace meltrun::pgwire {
namespace {

// The options by name, with the columns of FORCE_QUOTE apart.
struct CopyOptions {
  Properties values;
  std::vector<std::string> quoted_columns;
};

std::string TakeCopiedQuery(Lexer& sql) {
  if (sql.Take("(")) {
    const std::string_view query = sql.TakeUntil(")");
    sql.Expect(")");
    return std::string(query);
  }
  std::string table;
  do {
    if (!sql.Peek().is_name()) sql.FailAtNext();
    table += fmt::format("{}{}", table.empty() ? "" : ".", sql.Next().text);
  } while (sql.Take("."));
  std::string_view columns = "*";
  if (sql.Take("(")) {
    columns = sql.TakeUntil(")");
    sql.Expect(")");
  }
  return fmt::format("SELECT {} FROM {}", columns, table);
}

std::vector<std::string> TakeQuotedColumns(Lexer& sql) {
  constexpr size_t kColumnsMax = 2'000;
  if (sql.Take("*")) return {"*"};
  const bool has_brackets = sql.Take("(");
  std::vector<std::string> names;
  do {
    if (!sql.Peek().is_name() || names.size() == kColumnsMax) sql.FailAtNext();
    names.push_back(sql.Next().Value());
  } while (sql.Take(","));
  if (has_brackets) sql.Expect(")");
  return names;
}

// Both `(FORMAT csv, HEADER true)` and the older `CSV HEADER`.
CopyOptions TakeCopyOptions(Lexer& sql) {
  static const std::vector<std::string> kNames = {"format", "header", "delimiter", "null",
                                                  "quote",  "escape", "encoding"};
  CopyOptions options;
  sql.Take("with");
  const bool is_list = sql.Take("(");
  while (!sql.Peek().is_end() && !sql.Peek().Is(")")) {
    if (sql.Take("force quote") || sql.Take("force_quote")) {
      options.quoted_columns = TakeQuotedColumns(sql);
    } else if (!is_list && (sql.Peek().Is("csv") || sql.Peek().Is("binary"))) {
      options.values["format"] = sql.Next().Value();
    } else {
      const std::string name = sql.Next().Value();
      if (!std::ranges::contains(kNames, name))
        throw SqlError(state::kSyntaxError, fmt::format("option \"{}\" not recognized", Excerpt(name)),
                       SuggestAmong(Excerpt(name), kNames, "options"));
      sql.Take("as");
      const bool lacks_value = name == "header" && (!is_list || sql.Peek().Is(",") || sql.Peek().Is(")"));
      if (!lacks_value && sql.Peek().is_end()) sql.FailAtNext();
      options.values[name] = lacks_value ? "on" : sql.Next().Value();
    }
    if (is_list && !sql.Peek().Is(")")) sql.Expect(",");
  }
  if (is_list) sql.Expect(")");
  return options;
}

RowFormat FormatOf(const CopyOptions& options) {
  using enum RowFormat::Kind;
  const auto character = [&](const std::string& name, char usual) {
    const std::string text = TextProperty(options.values, name, std::string(1, usual));
    if (text.size() != 1 || text == "\n" || text == "\r")
      throw SqlError(state::kFeatureNotSupported, fmt::format("COPY {} must be a single one-byte character", name));
    return text[0];
  };
  const std::string name = absl::AsciiStrToLower(TextProperty(options.values, "format", "text"));
  if (name != "text" && name != "csv" && name != "binary")
    throw SqlError(state::kInvalidParameterValue, fmt::format("COPY format \"{}\" not recognized", Excerpt(name)),
                   "The formats are text, csv and binary.");
  Settings().Set("client_encoding", TextProperty(options.values, "encoding", "UTF8"));
  RowFormat format{.kind = name == "csv" ? kCopyCsv : name == "text" ? kCopyText : kCopyBinary};
  if (format.kind == kCopyBinary) format.codes = {1};
  format.has_header = ParseBoolean("header", TextProperty(options.values, "header", "off"));
  format.delimiter = character("delimiter", format.kind == kCopyCsv ? ',' : '\t');
  format.quote = character("quote", '"');
  format.escape = character("escape", format.quote);
  format.null_text = TextProperty(options.values, "null", format.kind == kCopyCsv ? "" : "\\N");
  format.quoted_columns = options.quoted_columns;
  const bool is_ambiguous =
      format.null_text.contains(format.delimiter) ||
      (format.kind == kCopyCsv ? format.delimiter == format.quote
                               : format.delimiter == '\\' || absl::ascii_isalnum(format.delimiter));
  if (is_ambiguous)
    throw SqlError(state::kInvalidParameterValue, fmt::format("COPY delimiter cannot be \"{}\"", format.delimiter));
  return format;
}

}  // namespace

Command ParseCopy(Lexer& sql) {
  Command copy{.kind = Command::Kind::kCopy, .tag = "COPY", .query = TakeCopiedQuery(sql)};
  if (sql.Take("from"))
    throw SqlError(state::kReadOnlyTransaction, "cannot execute COPY FROM on a read-only server",
                   "Load files with meltrun ingest.");
  sql.Expect("to");
  if (!sql.Take("stdout"))
    throw SqlError(state::kInsufficientPrivilege, "the server writes no files and runs no programs",
                   "Use COPY ... TO STDOUT, or psql's \\copy.");
  copy.format = FormatOf(TakeCopyOptions(sql));
  return copy;
}

}  // namespace meltrun::pgwire
