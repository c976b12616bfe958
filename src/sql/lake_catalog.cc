#include "sql/lake_catalog.h"

#include <absl/strings/match.h>

#include <duckdb/catalog/catalog_entry/table_catalog_entry.hpp>
#include <duckdb/main/attached_database.hpp>
#include <duckdb/parser/parsed_data/create_schema_info.hpp>
#include <duckdb/parser/parsed_data/create_table_info.hpp>
#include <duckdb/planner/tableref/bound_at_clause.hpp>
#include <duckdb/storage/storage_extension.hpp>
#include <duckdb/storage/table_storage_info.hpp>
#include <duckdb/transaction/transaction.hpp>
#include <duckdb/transaction/transaction_manager.hpp>
#include <list>
#include <set>

#include "base/datetime.h"
#include "base/once.h"
#include "base/text.h"
#include "sql/changes.h"
#include "sql/database.h"
#include "sql/lake_view.h"
#include "sql/read_only.h"
#include "sql/table_scan.h"

namespace meltrun::sql {
namespace {

using catalog::TableName;
using duckdb::ClientContext;
using duckdb::optional_ptr;

class LakeTable final : public duckdb::TableCatalogEntry {
 public:
  LakeTable(duckdb::SchemaCatalogEntry& parent, duckdb::CreateTableInfo& info, table::LiveTable table,
            iceberg::TableView view)
      : TableCatalogEntry(parent.catalog, parent, info), table_(std::move(table)), view_(view) {}

  using TableCatalogEntry::GetScanFunction;
  duckdb::TableFunction GetScanFunction(ClientContext&, duckdb::unique_ptr<duckdb::FunctionData>& bound) override {
    return BindTableScan(table_, view_, *this, bound);
  }
  duckdb::virtual_column_map_t GetVirtualColumns() const override { return VirtualColumns(table_.table->metadata()); }
  duckdb::vector<duckdb::column_t> GetRowIdColumns() const override { return {}; }
  duckdb::unique_ptr<duckdb::BaseStatistics> GetStatistics(ClientContext&, duckdb::column_t) override {
    return nullptr;
  }
  duckdb::TableStorageInfo GetStorageInfo(ClientContext&) override { return {}; }

 private:
  table::LiveTable table_;
  iceberg::TableView view_;
};

// AT (VERSION => 123) names a snapshot, AT (VERSION => 'name') a branch or tag, and AT (TIMESTAMP => ...) a time.
iceberg::TableView ViewAt(const iceberg::TableMetadata& table, const duckdb::BoundAtClause* at) {
  if (at == nullptr) return ViewOfPresent(table);
  const duckdb::Value& value = at->GetValue();
  if (value.IsNull()) throw Error("AT needs a snapshot id, a branch, a tag or a time, and not NULL");
  if (absl::EqualsIgnoreCase(at->Unit(), "timestamp")) {
    const auto micros = value.DefaultCastAs(duckdb::LogicalType::TIMESTAMP_TZ).GetValueUnsafe<int64_t>();
    return ViewAsOf(table, FloorDivide(micros, kMillisecond / kMicrosecond));
  }
  return value.type().IsIntegral() ? ViewOfSnapshot(table, value.GetValue<int64_t>())
                                   : ViewOfRef(table, value.ToString());
}

class LakeSchema final : public ReadOnlySchema {
 public:
  LakeSchema(duckdb::Catalog& parent, duckdb::CreateSchemaInfo& info, const table::Environment& environment,
             table::TableReader& reader, Once<bool>& pinned)
      : ReadOnlySchema(parent, info), environment_(environment), reader_(reader), pinned_(pinned) {}

  using ReadOnlySchema::Scan;
  void Scan(ClientContext& context, duckdb::CatalogType kind,
            const std::function<void(CatalogEntry&)>& visit) override {
    if (!IsRelation(kind)) return;
    if (kind == duckdb::CatalogType::TABLE_ENTRY) {
      for (const std::string& table : TableNames()) visit(Load(context, table, nullptr, /*is_read=*/false));
    }
    for (const std::string& view : ViewNames()) {
      if (Entry entry = LoadView(context, view)) visit(*entry);
    }
  }

  Entry LookupEntry(Transaction transaction, const duckdb::EntryLookupInfo& lookup) override {
    if (!IsRelation(lookup.GetCatalogType())) return nullptr;
    const std::string& wanted = lookup.GetEntryName();
    const auto table = FindNamed(TableNames(), wanted);
    // The views are listed only if no table is spelled exactly so, which saves most queries a request.
    if (table != TableNames().end() && (*table == wanted || !std::ranges::contains(ViewNames(), wanted)))
      return &Load(transaction.GetContext(), *table, lookup.GetAtClause().get(), /*is_read=*/true);
    const auto view = FindNamed(ViewNames(), wanted);
    return view == ViewNames().end() ? nullptr : LoadView(transaction.GetContext(), *view);
  }

  // DuckDB's own way to suggest a name would load every table.
  duckdb::SimilarCatalogEntry GetSimilarEntry(Transaction, const duckdb::EntryLookupInfo& lookup) override {
    duckdb::SimilarCatalogEntry best;
    if (lookup.GetCatalogType() != duckdb::CatalogType::TABLE_ENTRY) return best;
    std::vector<std::string> names = TableNames();
    names.append_range(ViewNames());
    for (const std::string& other : names) {
      const double score = duckdb::StringUtil::SimilarityRating(other, lookup.GetEntryName());
      if (score > best.score) best = {other, score};
    }
    return best;
  }

  table::LiveTable LoadCommitted(ClientContext& context, const std::string& table_name) {
    Pin(context);
    return reader_.LoadCommitted({name, table_name});
  }

  const std::vector<std::string>& TableNames() { return Listed(table_names_, &catalog::Catalog::ListTables); }
  const std::vector<std::string>& ViewNames() { return Listed(view_names_, &catalog::Catalog::ListViews); }

  void ForgetViews() {
    view_names_.Release();
    views_.clear();
  }

 private:
  // DuckDB keeps tables and views in one set, and may ask for either by the kind of the other.
  static bool IsRelation(duckdb::CatalogType kind) {
    return kind == duckdb::CatalogType::TABLE_ENTRY || kind == duckdb::CatalogType::VIEW_ENTRY;
  }

  const std::vector<std::string>& Listed(Once<std::vector<std::string>>& kept,
                                         decltype(&catalog::Catalog::ListTables) list) {
    return kept.Get([&] {
      const std::vector<TableName> names = WithHints([&] { return (environment_.catalog.*list)(name); });
      return std::vector(std::from_range, names | std::views::transform(&TableName::table));
    });
  }

  void Pin(ClientContext& context) {
    pinned_.Get([&] {
      // After BEGIN, any number of commits may come before a statement reads its table.
      reader_.Pin(/*lasts=*/!context.transaction.IsAutoCommit());
      return true;
    });
  }

  // Returns null if the view has been dropped since it was listed. DuckDB finds a cycle by the entry's address.
  Entry LoadView(ClientContext& context, const std::string& view_name) {
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<CatalogEntry>& entry = views_[view_name];
    if (entry) return entry.get();
    return WithHints([&] {
      if (auto view = environment_.catalog.LoadView({name, view_name}))
        entry = NewLakeView(context, *this, view_name, std::move(view->metadata));
      return entry.get();
    });
  }

  // A table that is only listed, and not read, needs no uncommitted rows.
  LakeTable& Load(ClientContext& context, const std::string& table_name, const duckdb::BoundAtClause* at,
                  bool is_read) {
    const std::scoped_lock lock(mutex_);
    return *WithHints([&] {
      Pin(context);
      table::LiveTable table =
          is_read && at == nullptr ? reader_.Load({name, table_name}) : reader_.LoadCommitted({name, table_name});
      iceberg::TableView view;
      if (at != nullptr && at->GetValue().type().id() == duckdb::LogicalTypeId::STRUCT) {
        const ChangedRowsView& changed =
            changed_views_.emplace_back(ChangedRowsView::At(table.table->metadata(), at->GetValue()));
        view = changed.view;
        table.without = changed.without;
      } else {
        view = ViewAt(table.table->metadata(), at);
      }
      std::unique_ptr<LakeTable>& entry = entries_[{view.snapshot, view.schema, table.overlay.get()}];
      if (is_read && view.snapshot != nullptr) reader_.NoteRead(*table.table, *view.snapshot);
      if (entry) return entry.get();
      duckdb::CreateTableInfo info(*this, table_name);
      for (size_t i = 0; const duckdb::LogicalType& sql_type : SqlTypes(context, view.schema->row)) {
        info.columns.AddColumn({view.schema->row.fields[i++].name, sql_type});
      }
      entry = std::make_unique<LakeTable>(*this, info, table, view);
      return entry.get();
    });
  }

  const table::Environment& environment_;
  table::TableReader& reader_;
  Once<bool>& pinned_;
  Once<std::vector<std::string>> table_names_;
  Once<std::vector<std::string>> view_names_;
  std::mutex mutex_;  // A query's threads look tables up too.
  std::map<std::tuple<const iceberg::Snapshot*, const iceberg::Schema*, const table::TailOverlay*>,
           std::unique_ptr<LakeTable>>
      entries_;
  std::vector<ChangedRowsView> changed_views_;
  std::map<std::string, std::unique_ptr<CatalogEntry>> views_;
};

// It owns what has been looked up, so its tables stay as they were at one moment for as long as it lasts.
struct LakeTransaction final : duckdb::Transaction {
  using Transaction::Transaction;
  std::mutex mutex;
  Once<bool> pinned;  // Set when the reader has chosen the moment.
  std::map<std::string, std::unique_ptr<LakeSchema>> schemas;
  Once<std::vector<std::string>> namespaces;
};

class LakeTransactions final : public duckdb::TransactionManager {
 public:
  using TransactionManager::TransactionManager;

  duckdb::Transaction& StartTransaction(ClientContext& context) override {
    const std::scoped_lock lock(mutex_);
    return open_.emplace_back(*this, context);
  }
  duckdb::ErrorData CommitTransaction(ClientContext&, duckdb::Transaction& transaction) override {
    RollbackTransaction(transaction);
    return {};
  }
  void RollbackTransaction(duckdb::Transaction& transaction) override {
    const std::scoped_lock lock(mutex_);
    open_.remove_if([&](const LakeTransaction& other) { return &other == &transaction; });
  }
  void Checkpoint(ClientContext&, bool) override {}

 private:
  std::mutex mutex_;
  std::list<LakeTransaction> open_;
};

class LakeCatalog final : public ReadOnlyCatalog {
 public:
  LakeCatalog(duckdb::AttachedDatabase& database, const table::Environment& environment)
      : ReadOnlyCatalog(database), environment_(environment) {}

  using ReadOnlyCatalog::LookupSchema;
  bool SupportsTimeTravel() const override { return true; }
  std::string GetCatalogType() override { return kLakeCatalogName; }

  optional_ptr<duckdb::SchemaCatalogEntry> LookupSchema(duckdb::CatalogTransaction transaction,
                                                        const duckdb::EntryLookupInfo& lookup,
                                                        duckdb::OnEntryNotFound if_absent) override {
    // Listing a whole catalog may take many requests, so that waits until a name is not found as it is spelled.
    ClientContext& context = transaction.GetContext();
    LakeSchema& exact = SchemaNamed(context, lookup.GetEntryName());
    if (exact.name == DEFAULT_SCHEMA) return &exact;  // DuckDB needs that one to exist.
    if (!exact.TableNames().empty() || !exact.ViewNames().empty()) return &exact;
    const std::vector<std::string>& names = Namespaces(context);
    if (const auto found = FindNamed(names, exact.name); found != names.end()) return &SchemaNamed(context, *found);
    if (if_absent == duckdb::OnEntryNotFound::RETURN_NULL) return nullptr;
    throw duckdb::CatalogException("There is no namespace %s. %s", exact.name,
                                   SuggestAmong(exact.name, names, "namespaces"));
  }

  void ScanSchemas(ClientContext& context, std::function<void(duckdb::SchemaCatalogEntry&)> visit) override {
    for (const std::string& name : Namespaces(context)) visit(SchemaNamed(context, name));
  }

 private:
  LakeTransaction& TransactionOf(ClientContext& context) {
    return duckdb::Transaction::Get(context, *this).Cast<LakeTransaction>();
  }

  LakeSchema& SchemaNamed(ClientContext& context, const std::string& name) {
    LakeTransaction& transaction = TransactionOf(context);
    const std::scoped_lock lock(transaction.mutex);
    std::unique_ptr<LakeSchema>& schema = transaction.schemas[name];
    duckdb::CreateSchemaInfo info;
    info.schema = name;
    if (!schema)
      schema = std::make_unique<LakeSchema>(*this, info, environment_, ReaderOf(context), transaction.pinned);
    return *schema;
  }

  const std::vector<std::string>& Namespaces(ClientContext& context) {
    return TransactionOf(context).namespaces.Get([&] {
      std::set<std::string> names = {DEFAULT_SCHEMA};
      for (const TableName& name : WithHints([&] { return environment_.catalog.AllTables(); }))
        names.insert(name.space);
      for (const TableName& name : WithHints([&] { return environment_.catalog.ListViews(std::nullopt); }))
        names.insert(name.space);
      return std::vector(std::from_range, names);
    });
  }

  const table::Environment& environment_;
};

struct LakeInfo final : duckdb::StorageExtensionInfo {
  explicit LakeInfo(const table::Environment& given) : environment(given) {}
  const table::Environment& environment;
};

}  // namespace

std::shared_ptr<const table::Table> LoadCommitted(ClientContext& context, const TableName& name) {
  return duckdb::Catalog::GetSchema(context, kLakeCatalogName, name.space)
      .Cast<LakeSchema>()
      .LoadCommitted(context, name.table)
      .table;
}

void ForgetViews(ClientContext& context) {
  auto& transaction =
      duckdb::Transaction::Get(context, duckdb::Catalog::GetCatalog(context, kLakeCatalogName)).Cast<LakeTransaction>();
  transaction.namespaces.Release();
  for (const auto& [name, schema] : transaction.schemas) schema->ForgetViews();
}

void RegisterLakeCatalog(duckdb::DBConfig& config, const table::Environment& environment) {
  using Info = optional_ptr<duckdb::StorageExtensionInfo>;
  auto extension = duckdb::make_shared_ptr<duckdb::StorageExtension>();
  extension->storage_info = duckdb::make_shared_ptr<LakeInfo>(environment);
  extension->attach = [](Info info, ClientContext&, duckdb::AttachedDatabase& database, const std::string&,
                         duckdb::AttachInfo&, duckdb::AttachOptions&) -> duckdb::unique_ptr<duckdb::Catalog> {
    const auto& lake = dynamic_cast<LakeInfo&>(*info);
    return duckdb::make_uniq<LakeCatalog>(database, lake.environment);
  };
  extension->create_transaction_manager = [](Info, duckdb::AttachedDatabase& database,
                                             duckdb::Catalog&) -> duckdb::unique_ptr<duckdb::TransactionManager> {
    return duckdb::make_uniq<LakeTransactions>(database);
  };
  duckdb::StorageExtension::Register(config, kLakeCatalogName, extension);
}

}  // namespace meltrun::sql
