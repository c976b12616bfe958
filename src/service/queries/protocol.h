#pragma once

#include "base/json.h"
#include "base/meter.h"
#include "pgwire/backend.h"
#include "pgwire/sql_error.h"

// Queries run in worker processes, since DuckDB's own limits on time and memory have gaps, and no query may take the
// pipelines down. This file has what the service and a worker send each other.
namespace meltrun::service {

// What the service asks of a worker. A worker does one job at a time, in order.
struct Job {
  enum class Kind {
    kDescribe,  // These three are as in pgwire::Backend.
    kOpen,
    kFetch,
    kTabulate,  // Runs the text of `query` in DuckDB's dialect, for the console.
    kRelease,   // Ends the cursor or the transaction `id`. It gets no answer.
    kCancel,    // Interrupts the job `id` if that is running. It gets no answer.
  };

  Kind kind = Kind::kCancel;
  int64_t id = 0;      // Unique among all jobs and transactions. The id of a kOpen becomes that of its cursor.
  int64_t cursor = 0;  // Of kFetch.
  pgwire::Query query;
  int64_t memory_bytes = 0;
  int64_t rows_max = 0;  // Of kTabulate.
};

// A worker's answer to a job.
struct JobResult {
  pgwire::Reply reply;  // For kTabulate, its rows are a JSON document.
  std::optional<pgwire::SqlError> error;
  Usage usage;
  bool holds_transaction = false;  // Whether the query's transaction has its moment in this worker.
};

// These give frames, which start with their length.
std::string FrameOf(const Json& header, std::string_view payload = {});
std::string FrameOf(const Job& job);
std::string FrameOf(const JobResult& result);

// Gathers the bytes of a stream, and cuts them into frames.
class FrameReader {
 public:
  struct Frame {
    Json header;
    std::string payload;
  };

  void Append(std::string_view bytes) { bytes_ += bytes; }
  // Returns nothing until a frame is whole.
  std::optional<Frame> Take();

 private:
  std::string bytes_;
};

Job JobIn(const FrameReader::Frame& frame);
JobResult ResultIn(FrameReader::Frame frame);

}  // namespace meltrun::service
