#pragma once

#include <string>

#include "connectors/files/file_queue.h"
#include "connectors/files/file_tracer.h"
#include "connectors/files/uncommitted_files.h"
#include "table/table.h"

namespace meltrun::ingest {

// Reads files, folders, prefixes in object stores and standard input, one file after another, each from its stored
// position. Positions are stored by stream: an identity for one file's content, which it keeps when it is renamed.
//
// A file that does not match the position stored for its location has been moved there, has been edited, or is new.
// FileTracer finds out which.
class FileSource final : public Source {
 public:
  using Options = FileSourceOptions;

  FileSource(const table::Environment& environment, Options options)
      : environment_(environment),
        options_(std::move(options)),
        opener_(environment.store, options_.format, environment.cache_folder) {}

  // Throws if a local path does not exist.
  void Open(RecordSink& sink) override;
  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return queue_->files().empty() && !queue_->is_watching() && !may_forget_; }
  double share_read() const override;
  bool is_at_risk() const override { return is_at_risk_; }
  std::function<bool()> MarkEnd() override;
  void Acknowledge(const table::Positions& least, bool is_drained) override;

  // Whether the file that holds `stream` still has all the data up to `position`, so that it could be read again.
  static bool CanReplay(storage::ObjectStore& store, const std::string& stream, const Json& position);

 private:
  // The state of reading the first file in the queue.
  struct CurrentFile {
    std::string stream;
    std::unique_ptr<BlockReader> reader;       // Null if there is nothing to read.
    std::shared_ptr<const Block> first_block;  // Was read to recognise the file, and has not been returned yet.
    bool is_done = true;                       // If false, the file is queued again soon even if it does not change.

    LineReader* lines() const { return dynamic_cast<LineReader*>(reader.get()); }
  };
  // What to do after starting a file: read it, or start again because the front of the queue has changed.
  enum class Step { kRead, kQueueChanged };

  // Decides which stream a file holds and where to resume it, and sets `current_`. The functions below are its cases.
  Step Start(SourceFile& file);
  void StartPipe(SourceFile& file);
  // Resumes `file` as `known`, and returns whether it starts with the bytes that were read of that.
  PositionMatch StartKnown(SourceFile& file, KnownFile& known, bool has_moved = false);
  // For a file that matches no position at its location. `earlier` is the file that was there before, or null.
  Step StartUnmatched(SourceFile& file, KnownFile* earlier, PositionMatch match);
  // For a file that is at the location of `earlier` and has other content, since it was edited or written anew.
  Step StartReplaced(SourceFile& file, KnownFile& earlier, PositionMatch match);
  // For `known` at a new location.
  void StartMoved(SourceFile& file, KnownFile& known);
  // For a file whose records the tables have already, so that they only store a position at its end.
  void StartAtEnd(SourceFile& file);
  void OpenReader(SourceFile& file, const std::string& stream, bool has_moved);
  // Skips the current file for now.
  void Postpone() { current_ = {.is_done = false}; }
  // Whether log rotation has renamed `known`, and put `successor` in its place.
  bool WasRotatedAway(const KnownFile& known, const SourceFile& successor);
  bool WasEdited(const SourceFile& file, const KnownFile& earlier, bool was_rotated) const;
  // Whether reading an edited file again is an error, because it would duplicate rows.
  bool RefusesEdits() const { return !options_.appends_replaced && sink_->Appends(); }
  int64_t UnchangedMs(const SourceFile& file) const;
  // Where each of the tables is in the file, counting blocks that have been returned but not committed.
  Resumption PositionsOf(const KnownFile& known) const;

  std::shared_ptr<const Block> ReadBlock(SourceFile& file, Millis patience);
  void FinishFile();
  // A block without records that has the tables drop their positions in files that have long been deleted, or null.
  std::shared_ptr<const Block> ForgetFiles();

  const table::Environment& environment_;
  const Options options_;
  const FileOpener opener_;
  RecordSink* sink_ = nullptr;
  KnownFiles known_;
  std::unique_ptr<FileQueue> queue_;
  std::unique_ptr<FileTracer> tracer_;
  CurrentFile current_;
  bool is_rescanning_ = false;  // Whether the queued files come from a poll, and not from the first listing.
  // Whether ForgetFiles is due. It waits for an empty queue, since by then every file that has only moved has been
  // found.
  bool may_forget_ = true;

  UncommittedFiles uncommitted_{environment_.store};  // Only while following.
  bool is_at_risk_ = false;                           // Whether one of those has been rotated, emptied or deleted.
  int64_t polls_ = 0;
  int64_t empty_pipe_reads_ = 0;

  int64_t bytes_total_ = 0;
  int64_t bytes_finished_ = 0;
};

}  // namespace meltrun::ingest
