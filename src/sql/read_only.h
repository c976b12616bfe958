#pragma once

#include <duckdb.hpp>
#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>
#include <duckdb/storage/database_size.hpp>

// Base classes that implement the mutating methods of DuckDB's catalog interfaces by throwing.
namespace meltrun::sql {

[[noreturn]] inline void RefuseWrite() { throw duckdb::PermissionException("tables cannot be changed through SQL"); }

// A DuckDB schema in which nothing can be created, altered or dropped. A subclass implements the lookups.
class ReadOnlySchema : public duckdb::SchemaCatalogEntry {
 public:
  using SchemaCatalogEntry::Scan;
  using SchemaCatalogEntry::SchemaCatalogEntry;
  using Entry = duckdb::optional_ptr<duckdb::CatalogEntry>;
  using Transaction = duckdb::CatalogTransaction;

  Entry CreateIndex(Transaction, duckdb::CreateIndexInfo&, duckdb::TableCatalogEntry&) override { RefuseWrite(); }
  Entry CreateFunction(Transaction, duckdb::CreateFunctionInfo&) override { RefuseWrite(); }
  Entry CreateTable(Transaction, duckdb::BoundCreateTableInfo&) override { RefuseWrite(); }
  Entry CreateView(Transaction, duckdb::CreateViewInfo&) override { RefuseWrite(); }
  Entry CreateSequence(Transaction, duckdb::CreateSequenceInfo&) override { RefuseWrite(); }
  Entry CreateTableFunction(Transaction, duckdb::CreateTableFunctionInfo&) override { RefuseWrite(); }
  Entry CreateCopyFunction(Transaction, duckdb::CreateCopyFunctionInfo&) override { RefuseWrite(); }
  Entry CreatePragmaFunction(Transaction, duckdb::CreatePragmaFunctionInfo&) override { RefuseWrite(); }
  Entry CreateCollation(Transaction, duckdb::CreateCollationInfo&) override { RefuseWrite(); }
  Entry CreateType(Transaction, duckdb::CreateTypeInfo&) override { RefuseWrite(); }
  void DropEntry(duckdb::ClientContext&, duckdb::DropInfo&) override { RefuseWrite(); }
  void Alter(Transaction, duckdb::AlterInfo&) override { RefuseWrite(); }
  // Only checkpoints scan without a context.
  void Scan(duckdb::CatalogType, const std::function<void(duckdb::CatalogEntry&)>&) override {}
};

// A DuckDB catalog that rejects changes to its schemas and rows. A subclass implements the lookups.
class ReadOnlyCatalog : public duckdb::Catalog {
 public:
  using Catalog::Catalog;
  using Context = duckdb::ClientContext;
  using Operator = duckdb::PhysicalOperator;
  using Planner = duckdb::PhysicalPlanGenerator;

  duckdb::optional_ptr<duckdb::CatalogEntry> CreateSchema(duckdb::CatalogTransaction,
                                                          duckdb::CreateSchemaInfo&) override {
    RefuseWrite();
  }
  Operator& PlanCreateTableAs(Context&, Planner&, duckdb::LogicalCreateTable&, Operator&) override { RefuseWrite(); }
  Operator& PlanInsert(Context&, Planner&, duckdb::LogicalInsert&, duckdb::optional_ptr<Operator>) override {
    RefuseWrite();
  }
  Operator& PlanDelete(Context&, Planner&, duckdb::LogicalDelete&, Operator&) override { RefuseWrite(); }
  Operator& PlanUpdate(Context&, Planner&, duckdb::LogicalUpdate&, Operator&) override { RefuseWrite(); }
  void DropSchema(Context&, duckdb::DropInfo&) override { RefuseWrite(); }

  void Initialize(bool) override {}
  duckdb::DatabaseSize GetDatabaseSize(Context&) override { return {}; }
  bool InMemory() override { return false; }
  std::string GetDBPath() override { return ""; }
};

}  // namespace meltrun::sql
