#include "ingest/pipeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>

#include "base/error.h"
#include "base/units.h"
#include "ingest/decode/decoder.h"

namespace meltrun::ingest {
namespace {

// A position also says what its stream turned out to hold, so that a restart reads the next record as this run would.
constexpr const char* kShapeKey = "shape";
constexpr std::array<std::string_view, 4> kShapeNames = {"", "debezium", "flattened", "json"};

// Some records of one block.
struct Slice {
  std::shared_ptr<const Block> block;
  size_t begin = 0;
  size_t end = 0;

  std::span<const std::string_view> records() const { return std::span(block->records).subspan(begin, end - begin); }
};

Fitter FitterFor(const table::Table& table, const PipelineOptions& options) {
  return {options.decode, table.exists() ? table.metadata().format_version : options.write.new_table.format_version};
}

class Pipeline {
 public:
  Pipeline(Source& source, table::Positions stored, table::Table& table, const PipelineOptions& options)
      : source_(source),
        table_(table),
        environment_(table.environment()),
        options_(options),
        fitter_(FitterFor(table, options)),
        writer_(table, options.write),
        committed_(std::move(stored)) {}

  Report Run() {
    if (table_.exists()) loaded_ = Columns::Of(table_.metadata());
    Adopt(fitter_.Start(table_.exists() ? &table_.metadata() : nullptr));
    do {
      ReadAhead();
      if (!ahead_.empty()) ApplyNext();
      if (IsCommitDue()) Commit();
      if (options_.on_progress) options_.on_progress(applied_, report_.commits);
    } while (!ahead_.empty() || unread_.begin < unread_.end || !HasEnded());
    Commit();
    if (source_failure_) std::rethrow_exception(source_failure_);
    return report_;
  }

 private:
  struct Ahead {
    Slice slice;
    std::shared_ptr<const Layout> layout;
    std::future<Decoded> decoded;
  };

  bool HasEnded() const { return source_.ended() || source_failure_ || options_.stop.stop_requested(); }

  void ReadAhead() {
    while (ahead_.size() < window_ && (unread_.begin < unread_.end || ReadBlock())) {
      Slice slice = unread_;
      slice.end =
          slice.begin + std::min<size_t>(slice.end - slice.begin, options_.commit_rows - read_ % options_.commit_rows);
      read_ += std::ssize(slice.records());
      unread_.begin = slice.end;
      auto decoded =
          environment_.pool.Submit([slice, layout = layout_] { return DecodeWhatFits(*layout, slice.records()); });
      ahead_.push_back({slice, layout_, std::move(decoded)});
    }
  }

  bool ReadBlock() {
    if (HasEnded()) return false;
    Millis patience(ahead_.empty() ? 200 : 0);  // So soon, a stop is noticed.
    if (applied_ > report_.records) patience = std::min(patience, Millis(due_ms_ - environment_.clock.NowMs()));
    try {
      const auto block = source_.Next(patience);
      if (block) unread_ = {block, 0, block->records.size()};
      return block != nullptr;
    } catch (const Error&) {
      source_failure_ = std::current_exception();  // It waits its turn behind the records read before it.
      return false;
    }
  }

  void ApplyNext() {
    Ahead next = std::move(ahead_.front());
    ahead_.pop_front();
    Slice& slice = next.slice;
    if (!last_.block || last_.block->stream != slice.block->stream || (slice.block->is_first && slice.begin == 0))
      EnterStream(*slice.block);
    if (next.layout == layout_) {
      Apply(slice, next.decoded.get());
      // Work done ahead is lost when the layout changes, so the lead grows only while it holds.
      window_ = std::min<size_t>(
          window_ * 2, std::clamp<int64_t>(environment_.memory_bytes / (32 * kMiB), 1, 16L * environment_.pool.size()));
    } else {
      Apply(slice, DecodeWhatFits(*layout_, slice.records()));
    }
    while (slice.begin < slice.end) {
      FitTo(slice);
      const size_t stopped_at = slice.begin;
      Apply(slice, DecodeWhatFits(*layout_, slice.records()));
      Invariant(slice.begin > stopped_at);
    }
  }

  void Apply(Slice& slice, Decoded decoded) {
    if (decoded.records == 0) return;
    if (applied_ == report_.records) due_ms_ = environment_.clock.NowMs() + options_.freshness.count();
    applied_ += static_cast<int64_t>(decoded.records);
    report_.skipped_tombstones += decoded.skipped_tombstones;
    slice.begin += decoded.records;
    last_ = {slice.block, 0, slice.begin};
    const table::ChangeBatch& changes = decoded.changes;
    if (changes.truncates || changes.rows->num_rows() > 0 || !changes.steps.empty())
      writer_.Add(std::move(decoded.changes));
  }

  void FitTo(const Slice& slice) {
    try {
      At(slice.block->PlaceOf(slice.begin), [&] { Adopt(fitter_.Fit(*layout_, slice.records().front())); });
    } catch (const Error& error) {
      Commit();
      if (report_.records == 0) throw;
      throw Error(error.what(),
                  fmt::format("{}\nCommitted before it: {}. The same command continues from there.", error.hint(),
                              Counted(report_.records, "record")),
                  error.kind());
    }
  }

  void Adopt(Layout layout) {
    // Rows that wait to be appended cannot share a commit with upserts.
    if (layout_ && layout.key != layout_->key && writer_.pending_bytes() > 0) Commit();
    const auto next = std::make_shared<const Layout>(std::move(layout));
    writer_.Reshape(next->columns.row, next->key,
                    [this, next](Properties& properties) { next->columns.StoreNotes(loaded_, properties); });
    layout_ = next;
    window_ = 1;
  }

  // Each stream is recognised by its own first record.
  void EnterStream(const Block& block) {
    NotePosition();
    last_ = {};
    Layout layout = *layout_;
    layout.shape = layout.earlier_shape = Shape::kUndecided;
    if (block.resumes && options_.decode.format == InputFormat::kAuto) {
      const Json& position = reached_.contains(block.stream) ? reached_[block.stream] : committed_[block.stream];
      const auto* name = std::ranges::find(kShapeNames, OptionalMember<std::string>(position, kShapeKey).value_or(""));
      if (name != kShapeNames.end()) layout.earlier_shape = static_cast<Shape>(name - kShapeNames.begin());
    }
    layout_ = std::make_shared<const Layout>(std::move(layout));
  }

  void NotePosition() {
    if (!last_.block) return;
    Json& position = reached_[last_.block->stream] = last_.block->PositionAfter(last_.end);
    position[kShapeKey] = kShapeNames[static_cast<size_t>(layout_->known_shape())];
  }

  bool IsCommitDue() const {
    if (applied_ == report_.records) return false;
    // Committing makes two more copies of what is pending.
    const int64_t pending_bytes_max = std::min(environment_.memory_bytes / 6, 256 * kMiB);
    return applied_ % options_.commit_rows == 0 || writer_.pending_bytes() >= pending_bytes_max ||
           environment_.clock.NowMs() >= due_ms_;
  }

  void Commit() {
    if (applied_ == report_.records) return;
    NotePosition();
    // Records that had no columns, such as tombstones, make no table.
    if (!layout_->columns.row.fields.empty()) {
      std::vector<table::Advance> advances;
      for (const auto& [stream, position] : reached_) {
        if (position != committed_[stream]) advances.push_back({stream, committed_[stream], position});
      }
      writer_.Commit(advances);
      for (const table::Advance& advance : advances) committed_[advance.source] = advance.to;
      reached_.clear();
      ++report_.commits;
      report_.records = applied_;
      if (options_.on_commit) options_.on_commit(table_, report_);
    }
    report_.records = applied_;
  }

  Source& source_;
  table::Table& table_;
  const table::Environment& environment_;
  const PipelineOptions& options_;
  const Fitter fitter_;
  table::TableWriter writer_;
  Columns loaded_;
  std::shared_ptr<const Layout> layout_;

  Slice unread_;
  std::deque<Ahead> ahead_;
  size_t window_ = 1;
  std::exception_ptr source_failure_;

  int64_t read_ = 0;
  int64_t applied_ = 0;
  Slice last_;  // The applied records of the block that was applied last.
  int64_t due_ms_ = 0;
  table::Positions committed_;
  table::Positions reached_;
  Report report_;
};

}  // namespace

Report RunPipeline(Source& source, const table::Positions& stored, table::Table& table,
                   const PipelineOptions& options) {
  return Pipeline(source, stored, table, options).Run();
}

Layout PreviewLayout(Source& source, const table::Table& table, const PipelineOptions& options) {
  const Fitter fitter = FitterFor(table, options);
  Layout layout = fitter.Start(table.exists() ? &table.metadata() : nullptr);
  std::shared_ptr<const Block> block;
  while (!block && !source.ended()) block = source.Next(Millis(200));
  for (size_t record = 0; block && record < block->records.size();) {
    record += DecodeWhatFits(layout, std::span(block->records).subspan(record)).records;
    if (record < block->records.size())
      layout = At(block->PlaceOf(record), [&] { return fitter.Fit(layout, block->records[record]); });
  }
  return layout;
}

}  // namespace meltrun::ingest
