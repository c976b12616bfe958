#pragma once

#include "cli/session.h"
#include "ingest/pipeline.h"
#include "ingest/source/file_source.h"

namespace meltrun::cli {

// An `ingest` command line, or a pipeline in meltrun.toml.
class Pipeline {
 public:
  static std::vector<Option> Options();

  // Checks the options, and touches nothing.
  Pipeline(const Session& session, Arguments arguments, bool follows);

  const std::string& name() const { return name_; }
  const catalog::TableName& table_name() const { return table_name_; }
  ingest::PipelineOptions& options() { return options_; }

  // Loads the table and finds the source's files. Then one of the next two may be called.
  void Open(const table::Environment& environment);
  void Run();
  // The columns that the next records would give the table.
  iceberg::Type Preview();

  // Of what has been committed, also if it failed afterwards.
  const ingest::Report& report() const { return report_; }
  const table::Table& table() const { return *table_; }
  double share_read() const { return source_->share_read(); }
  // "12 records in 2 commits"
  std::string Describe() const;

 private:
  const Session& session_;
  const Arguments arguments_;
  const bool follows_;
  const catalog::TableName table_name_;
  const std::string name_;
  ingest::PipelineOptions options_;
  ingest::Report report_;
  std::unique_ptr<table::Table> table_;
  table::Positions stored_;
  std::unique_ptr<ingest::FileSource> source_;
};

}  // namespace meltrun::cli
