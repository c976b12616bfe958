#pragma once

#include <deque>
#include <future>

#include "connectors/records/router.h"
#include "pipeline/connector.h"

namespace meltrun::ingest {

// The feed for any Source of undecoded records. It routes each block, has it decoded on the thread pool ahead of need,
// and gives the changes to the destinations in order. At a bad record it ends, so that everything before that record is
// committed, and Close then throws the error.
class RecordFeed final : public Feed {
 public:
  // What a connector adds to a feed. Each may be null.
  struct Hooks {
    // Keeps, from one attempt to the next, the record at which a commit found a value lost. The next attempt treats
    // that record as bad, and so commits all before it. Null if the source cannot be read again.
    std::optional<table::LostValue>* lost_value = nullptr;
    // Adds the source's own remedies to the error of a bad record.
    std::function<Error(const BadRecord&, const Block&)> add_remedies;
    // Is called once the source has been read to its end. The pipeline then restarts, and does not end.
    std::function<void()> on_end;
  };

  // `source` is not open yet. `routes` are some or all of the pipeline's.
  RecordFeed(FeedContext& context, std::vector<RecordRoute> routes, std::shared_ptr<Source> source, Hooks hooks);

  void Start() override { source_->Open(router_); }
  State state() const override;
  bool Read(const Deadlines& deadlines) override;
  void Stop() override { is_stopping_ = true; }
  void Review() override { source_->Review(); }
  std::optional<Cut> CutFor(const std::vector<Destination*>& due) override;
  void Acknowledge() override;
  bool is_at_risk() const override { return source_->is_at_risk(); }
  std::function<bool()> MarkEnd() override;
  double share_of_source() const override { return source_->share_of_source(); }
  std::optional<int64_t> source_time_ms() const override;
  bool has_backlog() const override { return !ahead_.empty(); }
  void ReadAhead(const Deadlines& deadlines) override { DecodeAhead(window_, {Millis(0), deadlines.hold_until_ms}); }
  bool Close() override;
  bool Recover(const Error& error) override;
  bool repeats_changes() const override { return true; }
  double share_read() const override { return source_->share_read(); }

  // In place of a run: the columns that the source's next records would give each table. It writes nothing.
  Connector::Previews Preview();

 private:
  // A slice on its way from the source to the tables.
  struct Batch {
    Slice slice;
    int64_t block_number = 0;  // Counted from 1.
    size_t bytes = 0;          // An estimate of the memory that it takes once it is decoded.
    std::shared_ptr<const Router::Dispatched> dispatched;
    std::vector<LayoutPtr> layouts;  // One for each share, as are the results of decoding and the plans.
    std::future<std::vector<Decoded>> decoded;
    std::vector<TableDecoder::Plan> plans;
    std::optional<BadRecord> failure;  // The first record that any table cannot take.
  };

  bool is_drained() const { return ahead_.empty() && !unread_.block; }
  bool has_stopped_reading() const { return source_->ended() || source_failure_ || is_stopping_; }
  void DecodeAhead(size_t batches_max, const Deadlines& deadlines);
  bool ReadBlock(const Deadlines& deadlines);
  void Plan(Batch& batch);
  void Apply(Batch batch);
  Error ErrorAt(const BadRecord& bad, const Block& block) const;

  FeedContext& context_;
  const Hooks hooks_;
  Router router_;
  const std::shared_ptr<Source> source_;
  // An overwrite is one transaction, which lasts until the source ends.
  const bool overwrites_ =
      std::ranges::any_of(router_.tables(), [](const auto& one) { return one->route().overwrites; });

  Slice unread_;  // The part of the last block that is not being decoded yet.
  std::deque<Batch> ahead_;
  size_t ahead_bytes_ = 0;
  size_t window_ = 1;  // How far decoding may run ahead, in blocks of the usual size.
  int64_t blocks_read_ = 0;
  int64_t records_read_ = 0;
  bool is_stopping_ = false;
  bool is_blocked_ = false;      // Whether the first batch is planned, and the tables must commit before it is applied.
  bool is_awaited_cut_ = false;  // Whether the source waits for the commit of the last cut.
  std::exception_ptr source_failure_;  // It is thrown once the records before it are committed.
  // Set at a bad record. It makes the error, whose remedies depend on what the last commit has created.
  std::function<Error()> bad_record_;
};

}  // namespace meltrun::ingest
