#include "base/text.h"
#include "cli/items.h"
#include "cli/terminal.h"
#include "table/commit/commit.h"
#include "table/index/coverage.h"
#include "table/index/definition.h"
#include "table/read/plan.h"

namespace meltrun::cli {
namespace {

struct Declaration {
  std::string column;
  int field_id = 0;
  bool changed = false;
};

Declaration DeclareIndex(table::Table& table, const Arguments& arguments, bool indexed) {
  Declaration result;
  result.changed = table::Commit(table, [&]() -> std::optional<table::Change> {
    table::Change change{.metadata = table.metadata()};
    const auto path = table::IndexableColumn(table.metadata().schema().row, Unquoted(arguments.Text("COLUMN")));
    result = {path.name, path.field->id};
    return table::SetIndexed(change.metadata, result.field_id, indexed) ? std::optional(change) : std::nullopt;
  });
  return result;
}

void CreateIndex(Session& session, const Arguments& arguments) {
  table::Table table(session.environment(), TableNameIn(arguments));
  const auto [column, field_id, created] = DeclareIndex(table, arguments, true);
  Confirm(session, table.name(),
          created ? fmt::format(
                        "declared an index on {}; the next optimizing pass builds it, and so does: meltrun optimize {}",
                        column, table.name().ToString())
                  : fmt::format("{} has an index already", column),
          {{"column", column}, {"created", created}});
}

void DropIndex(Session& session, const Arguments& arguments) {
  table::Table table(session.environment(), TableNameIn(arguments));
  const auto [column, field_id, dropped] = DeclareIndex(table, arguments, false);
  if (!dropped) {
    throw Error(fmt::format("column {} of {} has no index", column, table.name().ToString()),
                "See which have one with: meltrun index list " + table.name().ToString());
  }
  storage::ObjectStore& store = session.environment().store;
  const std::vector<storage::ObjectInfo> files = store.List(table::IndexFolder(table.metadata(), field_id));
  store.DeleteAll({std::from_range, files | std::views::transform(&storage::ObjectInfo::location)});
  Confirm(session, table.name(), "dropped the index on " + column,
          {{"column", column}, {"files_deleted", files.size()}});
}

void ListIndexes(Session& session, const Arguments& arguments) {
  const table::Table table(session.environment(), TableNameIn(arguments));
  const std::vector<iceberg::FilePtr> files = ListFiles(table, table.current_snapshot()).data;
  Json items = Json::array();
  for (const iceberg::FieldPath& column : table::IndexedColumns(table.metadata(), table.metadata().schema().row)) {
    const auto coverage = table::Coverage::Of(table, *column.field, files);
    int64_t bytes = 0;
    for (const table::Coverage::Part& part : coverage.parts) bytes += part.sidecar.size_bytes();
    items.push_back({{"column", column.name},
                     {"data_files", files.size()},
                     {"data_files_indexed", files.size() - coverage.unindexed.size()},
                     {"sidecars", coverage.parts.size()},
                     {"bytes", bytes}});
  }
  if (items.empty() && !session.wants_json())
    return PrintNotice("this table has no indexes; meltrun index create declares one");
  PrintItems(session, items, {"column", "data_files", "data_files_indexed", "sidecars", "bytes"});
}

}  // namespace

Command IndexCommand() {
  const Option column{"COLUMN", "", "Like email, or address.zip within a struct", Option::kRequired};
  return {
      .name = "index",
      .summary = "Manage indexes, which take = and IN on a column to the few files and rows that can match.",
      .subcommands =
          {
              {.name = "create",
               .summary = "Declare an index. The next optimizing pass builds it.",
               .examples = "  meltrun index create shop.orders email\n  meltrun optimize shop.orders",
               .options = {TableArgument(), column},
               .run = CreateIndex},
              {.name = "list",
               .summary = "List a table's indexes, with how much of it they cover.",
               .examples = "  meltrun index list shop.orders",
               .options = {TableArgument()},
               .run = ListIndexes},
              {.name = "drop",
               .summary = "Remove an index, and delete its sidecars.",
               .examples = "  meltrun index drop shop.orders email",
               .options = {TableArgument(), column},
               .run = DropIndex},
          },
  };
}

}  // namespace meltrun::cli
