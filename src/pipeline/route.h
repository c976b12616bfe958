#pragma once

#include <string>

#include "table/write/table_writer.h"
#include "transform/chain.h"

namespace meltrun::ingest {

// What the name of a table of rejected records adds to that of its main table.
inline constexpr const char* kRejectsSuffix = "_rejects";

// The value of --table: a table's name, which may hold the placeholders {topic}, {schema} and {table}.
class TableTemplate {
 public:
  TableTemplate() = default;
  // Throws a usage error for an invalid name or an unknown placeholder.
  static TableTemplate Parse(const std::string& text);

  const std::string& text() const { return text_; }
  // Whether the name has no placeholder, and so means one table.
  bool is_fixed() const { return !text_.contains('{'); }
  // Whether two records of one topic may go to different tables.
  bool varies_by_record() const { return text_.contains("{schema}") || text_.contains("{table}"); }

  // Fills in the placeholders. `schema` and `table` default to the last two parts of the topic's dotted name. Throws if
  // a placeholder is left without a value.
  catalog::TableName For(const std::string& topic, std::string schema = "", std::string table = "") const;
  // Whether the topic's name alone is enough for `For`.
  bool IsNamedBy(const std::string& topic) const {
    return !topic.empty() && (topic.contains('.') || !text_.contains("{schema}"));
  }
  // Whether some values of the placeholders give `name`.
  bool Matches(const catalog::TableName& name) const;

 private:
  std::string text_;
};

// One path through a pipeline: which tables some of the source's changes go to, and how they are transformed and
// written. Which changes those are is the connector's business.
struct Route {
  TableTemplate table;
  TransformOptions transforms;
  table::TableWriter::Options write;
  bool overwrites = false;  // Whether one commit, at the end of the input, replaces all that the table holds.
  // With --partial-updates, several routes write different columns of one table. This names the route among them, and
  // keeps its positions apart from theirs. Otherwise it is empty.
  std::string owner;
  Json options;  // See StoredRoute::options. If this is null, the tables keep what they have.

  // A stream is an ordered part of a source, such as a file or a partition, and a position says how far a table has had
  // a stream. This is the key under which a table stores its position in `stream`.
  std::string PositionKey(const std::string& stream) const;
  // A table that does not exist yet cannot store a position, so the pipeline's other tables store a voucher under this
  // key. A voucher is a position in `stream`. Any table of this route without a position of its own may start there,
  // since no earlier record was for such a table.
  std::string VoucherKey(const std::string& stream) const;
};

// The stream that a position key or a voucher key is about.
std::string StreamOfKey(const std::string& key);
// The position key of the same stream and owner as a voucher key.
std::string PositionKeyOf(const std::string& voucher_key);
bool IsVoucherKey(const std::string& key);

}  // namespace meltrun::ingest
