#include "sql/lake_view.h"

#include <fmt/format.h>

#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/view_catalog_entry.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/parser/keyword_helper.hpp>
#include <duckdb/parser/parsed_data/create_view_info.hpp>

#include "base/once.h"
#include "sql/table_scan.h"
#include "sql/view_query.h"

namespace meltrun::sql {
namespace {

// Makes a connection bind its prepared statements again each time they run. DuckDB does that only for those that read a
// table, so one would keep the old query of a view that read none.
struct RebindPrepared final : duckdb::ClientContextState {
  using Rebind = duckdb::RebindQueryInfo;
  Rebind OnExecutePrepared(duckdb::ClientContext&, duckdb::PreparedStatementCallbackInfo&, Rebind) override {
    return Rebind::ATTEMPT_TO_REBIND;
  }
  Rebind OnRebindPreparedStatement(duckdb::ClientContext&, duckdb::BindPreparedStatementCallbackInfo&,
                                   Rebind) override {
    return Rebind::ATTEMPT_TO_REBIND;
  }
};

class LakeView final : public duckdb::ViewCatalogEntry {
 public:
  LakeView(duckdb::SchemaCatalogEntry& parent, duckdb::CreateViewInfo& info, iceberg::ViewMetadata view)
      : ViewCatalogEntry(parent.catalog, parent, info), view_(std::move(view)) {}

  const duckdb::SelectStatement& GetQuery() override {
    return *parsed_.Get([&] { return WithHints([&] { return QueryOf({schema.name, name}, view_); }); });
  }

  std::string ToSQL() const override {
    using duckdb::KeywordHelper;
    const std::vector<std::string> dialects = view_.version().Dialects();
    if (dialects.empty()) return "";
    return fmt::format("CREATE VIEW {}.{} AS {}", KeywordHelper::WriteOptionallyQuoted(schema.name),
                       KeywordHelper::WriteOptionallyQuoted(name), view_.version().Sql(dialects[0]).value_or(""));
  }

 private:
  iceberg::ViewMetadata view_;
  Once<QueryPtr> parsed_;
};

}  // namespace

std::unique_ptr<duckdb::CatalogEntry> NewLakeView(duckdb::ClientContext& context, duckdb::SchemaCatalogEntry& parent,
                                                  const std::string& name, iceberg::ViewMetadata view) {
  context.registered_state->GetOrCreate<RebindPrepared>("meltrun_views");
  const iceberg::Type& row = view.schema().row;
  duckdb::CreateViewInfo info(parent, name);
  info.names.assign_range(row.ChildNames());
  info.aliases = info.names;
  info.types = SqlTypes(context, row);
  if (!view.comment().empty()) info.comment = view.comment();
  return std::make_unique<LakeView>(parent, info, std::move(view));
}

}  // namespace meltrun::sql
