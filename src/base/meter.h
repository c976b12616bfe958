#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

// Resource metering, for cost reports. Each thread charges its CPU time and its counts to its current account. A
// ThreadPool task is charged to the account of the thread that submitted it.
namespace meltrun {

// The quantities that are metered, in the order of kCounterNames.
enum class Counter {
  kCpuNs,
  kMemoryKibSeconds,
  kGetRequests,
  kPutRequests,
  kListRequests,
  kDeleteRequests,
  kStateGetRequests,  // The GETs that are for metadata or indexes.
  kStatePutRequests,  // The PUTs that are for indexes or positions.
  kCatalogRequests,
  kBytesRead,
  kBytesWritten,
  kBrokerRequests,
  kBrokerBytes,     // Received from Kafka brokers.
  kCrossZoneBytes,  // The broker bytes that came from another zone.
  kDatabaseRequests,
  kDatabaseBytes,  // Rows and changes received from a source database.
  kRecords,
  kRecordBytes,  // After decompression.
  kRejects,
  kJsonDecodeNs,
  kSampledBytes,    // The size of the Kafka messages sampled for kRebatchedBytes.
  kRebatchedBytes,  // Their size if the producer had batched and compressed them.
  kCommits,
  kFilesAdded,
  kFileBytesAdded,
  kRowsAdded,
  kRowsReplaced,  // Rows updated or deleted by position.
  kConflicts,     // Commit attempts that lost to another writer.
};

// The counters' names. They are also the column names of the stored ledger, so none may change.
inline constexpr auto kCounterNames = std::to_array<std::string_view>({"cpu_ns",
                                                                       "memory_kib_seconds",
                                                                       "get_requests",
                                                                       "put_requests",
                                                                       "list_requests",
                                                                       "delete_requests",
                                                                       "state_get_requests",
                                                                       "state_put_requests",
                                                                       "catalog_requests",
                                                                       "bytes_read",
                                                                       "bytes_written",
                                                                       "broker_requests",
                                                                       "broker_bytes",
                                                                       "cross_zone_bytes",
                                                                       "database_requests",
                                                                       "database_bytes",
                                                                       "records",
                                                                       "record_bytes",
                                                                       "rejects",
                                                                       "json_decode_ns",
                                                                       "sampled_bytes",
                                                                       "rebatched_bytes",
                                                                       "commits",
                                                                       "files_added",
                                                                       "file_bytes_added",
                                                                       "rows_added",
                                                                       "rows_replaced",
                                                                       "conflicts"});

// A value for each Counter.
struct Usage {
  std::array<int64_t, kCounterNames.size()> counts{};

  int64_t& operator[](Counter counter) { return counts[static_cast<size_t>(counter)]; }
  int64_t operator[](Counter counter) const { return counts[static_cast<size_t>(counter)]; }
  Usage& operator+=(const Usage& other);
  Usage operator-(const Usage& earlier) const;
  Usage operator*(double share) const;
  bool operator==(const Usage&) const = default;

  // The sum of the GET, PUT, LIST and DELETE requests.
  int64_t store_requests() const;
};

// Identifies the work that usage is charged to: a pipeline, an optimizer group, a query or the process's overhead.
struct Account {
  // The values of `kind`.
  static constexpr const char* kPipeline = "pipeline";
  static constexpr const char* kOptimizer = "optimizer";  // `name` is the optimizer group.
  static constexpr const char* kQuery = "query";          // `name` is the start of the query's text.
  static constexpr const char* kOverhead = "overhead";    // Starting, serving, keeping the ledger.

  std::string kind = kOverhead;
  std::string name = "process";
  std::string table;  // Empty for work that is not for one table.

  auto operator<=>(const Account&) const = default;
};

// The live counters of one account.
struct Meter;
using MeterPtr = std::shared_ptr<Meter>;

// Returns the meter that the calling thread is charged to.
MeterPtr CurrentMeter();
// Returns the meter of `account`, creating it if needed.
MeterPtr MeterOf(const Account& account);
// Returns the meter of the account that has the current account's kind and name, and the given table.
MeterPtr MeterOfTable(std::string table);

// Charges the calling thread to `meter` from now on.
void ChargeThreadTo(MeterPtr meter);

// Charges the calling thread to an account until the end of a scope. It costs two system calls, so do not use one per
// row.
class Charging {
 public:
  explicit Charging(MeterPtr meter) : outer_(CurrentMeter()) { ChargeThreadTo(std::move(meter)); }
  explicit Charging(const Account& account) : Charging(MeterOf(account)) {}
  Charging(const Charging&) = delete;
  ~Charging() { ChargeThreadTo(std::move(outer_)); }

 private:
  MeterPtr outer_;
};

// Adds `amount` to a counter of the calling thread's account.
void Count(Counter counter, int64_t amount = 1);
// Charges the calling thread's account with what another process used on behalf of this one.
void CountElsewhere(const Usage& usage);
// Counts one object store request. `kind` is kGetRequests, kPutRequests, kListRequests or kDeleteRequests. `location`
// decides whether it also counts as a state request.
void CountStoreRequest(Counter kind, std::string_view location);
// Returns the CPU time that the calling thread has used.
int64_t ThreadCpuNs();

// Returns everything charged to `meter` since it was created. DrainMeters discards a meter that nobody holds, so keep
// the pointer to keep the total.
Usage UsageOf(const MeterPtr& meter);
// Returns the usage of all accounts since the process started. The CPU time is the operating system's figure, so it
// includes threads that have no account.
Usage ProcessUsage();
// Returns what each account has used since the previous call. The CPU time of threads without an account, such as those
// of libraries, is divided among the accounts in proportion to their own CPU time.
std::map<Account, Usage> DrainMeters();

}  // namespace meltrun
