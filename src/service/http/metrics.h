#pragma once

#include <map>

#include "base/json.h"
#include "cost/prices.h"

namespace meltrun::service {

// Builds the response of /metrics, in Prometheus' text format. The JSON arguments are as the API returns them.
class PrometheusText {
 public:
  void AddProcess();
  // `is_up` says whether the catalog and the store have answered.
  void AddWarehouse(bool is_up);
  void AddAccounts(const std::map<Account, Usage>& totals, const cost::Prices& prices);
  void AddPipelines(const Json& statuses);
  void AddTables(const Json& summaries);
  void AddGroups(const Json& groups);

  std::string Text() const;

 private:
  // Adds one sample, unless `value` is null. A name that ends in _total makes a counter, and any other a gauge.
  void Add(const std::string& name, std::string_view help, const Properties& labels, const Json& value);

  std::map<std::string, std::string> families_;  // The lines of each metric, by its name.
};

}  // namespace meltrun::service
