#pragma once

#include "net/http.h"
#include "net/server/http_server.h"
#include "pipeline/tail_publisher.h"
#include "table/live/tail_page.h"

// What a reader and a writer, the process that runs a pipeline, say to each other. A request is the query of an HTTP
// GET. An answer is a header of JSON, with a page of a tail as the body.
namespace meltrun::live {

struct Request {
  enum class Want {
    kNothing,  // Only an answer, which shows that the writer is there.
    kTail,
    kCatchUp,  // The pipeline takes in what it has received, and commits its new tables.
    kSync,     // The same, after it has read all that its source has now.
    kCommit,   // The pipeline commits all of its tables.
    kSyncAndCommit,
    kLoad,  // The pipeline commits the table, if that is too stale for another engine.
  };

  Want want = Want::kNothing;
  std::optional<catalog::TableName> table;  // Without one, kCatchUp and kSync go to any pipeline.
  std::string proof;                        // See ProofOf.
  Millis patience{};                        // How long the writer may wait for its pipeline before it answers.
  std::string ticket;                       // Is the same in repeated requests for one demand.

  // The members below are used only with kTail.
  int64_t cut_id = 0;        // The cut that the query has had other tails from. With 0, the writer takes a recent one.
  int64_t after_cut_id = 0;  // If not 0, a cut whose tail did not apply to the reader's snapshot.
  int64_t snapshot_id = 0;   // The reader's.
  int64_t tail_id = 0;       // The tail of which the reader has `first` changes already.
  int64_t first = 0;
  bool has_replaced = false;  // Whether the reader has Tail::replaced for those.
  int64_t bytes_max = 0;

  bool syncs() const { return want == Want::kSync || want == Want::kSyncAndCommit; }
  bool commits() const { return want == Want::kCommit || want == Want::kSyncAndCommit; }

  Properties ToQuery() const;
  // Throws a usage error if the query is malformed.
  static Request FromQuery(const Properties& query);
};

struct Answer {
  // From the least to the most telling.
  enum class Status {
    kGone,      // Nothing listens at the address any more.
    kForeign,   // The writer has nothing to do with this table. It may be of another warehouse.
    kSilent,    // No answer came in time.
    kDenied,    // The server needs a token that the reader does not have.
    kStopped,   // The pipeline is paused or has failed.
    kStarting,  // The pipeline is not reading its source yet, or not again after an outage.
    kBusy,      // The pipeline has not done it yet.
    kExpired,   // The cut that was asked for has been forgotten.
    kNotLive,   // The pipeline runs with --live off.
    kDone,
  };

  Status status = Status::kSilent;
  std::string proof;
  double share = 0;  // The part of the source that the writer reads.
  // The members below are set only for Request::Want::kTail.
  int64_t cut_id = 0;
  Millis lag{};                         // How far the cut is behind the source, if that is much more than promised.
  std::optional<table::TailPage> page;  // Nothing if the cut does not have the table.

  net::Reply ToReply() const;
  // Never throws: what is not a valid answer counts as none.
  static Answer FromResponse(net::HttpResponse response);
};

// Only who can read a table's metadata knows its UUID. A reader proves that it does before it gets rows, and a writer
// before its rows are believed. `role` is "reader" or "writer".
std::string ProofOf(const std::string& role, const std::string& writer_id, const std::string& table_uuid);

// The path at which a process's HTTP server answers for one of its pipelines.
inline std::string PathOfWriter(const std::string& id) { return "/api/live/" + id; }

}  // namespace meltrun::live
