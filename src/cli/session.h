#pragma once

#include <memory>

#include "base/meter.h"
#include "cli/command.h"
#include "storage/local_store.h"
#include "storage/metered_store.h"
#include "table/table.h"

namespace meltrun::cli {

// The warehouse and the resources that the global options name. It touches nothing until it is used.
class Session {
 public:
  static std::vector<Option> Options();
  explicit Session(const Arguments& arguments);

  const table::Environment& environment() const { return environment_; }
  const Meter& meter() const { return meter_; }
  const std::filesystem::path& warehouse() const { return warehouse_; }
  bool wants_json() const { return wants_json_; }

 private:
  bool wants_json_;
  std::filesystem::path warehouse_;
  Meter meter_;
  SystemClock clock_;
  storage::LocalStore local_;
  storage::MeteredStore store_{local_, meter_};
  std::unique_ptr<catalog::Catalog> catalog_;
  ThreadPool pool_;
  table::Environment environment_;
};

// The argument of the commands that work on one table of the catalog.
Option TableArgument();
catalog::TableName TableNameIn(const Arguments& arguments);

}  // namespace meltrun::cli
