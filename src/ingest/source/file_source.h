#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ingest/source/file_queue.h"
#include "ingest/source/file_tracer.h"
#include "table/table.h"

namespace meltrun::ingest {

// Files, folders, prefixes on S3 and standard input, one after another, each from its stored position.
//
// A file that matches no position at its location is one that has moved, one that was edited, or a new one.
class FileSource final : public Source {
 public:
  struct Options {
    std::vector<std::string> paths;  // "-" is standard input.
    std::string pipe_name;           // Tells this pipeline's standard input from that of others.
    std::string warehouse;           // Skipped if it lies in a folder that is read.
    std::function<void(const std::string&)> notify;
    bool follows = false;  // Whether to wait for files to grow, and for new ones in the folders. Pipes still end.
    Millis list_interval = std::chrono::seconds(5);
    FileFormat format;
    bool appends_replaced = false;  // Whether an edited file is read again even if that doubles rows.

    bool has_pipe() const;
  };

  FileSource(const table::Environment& environment, Options options)
      : environment_(environment),
        options_(std::move(options)),
        opener_(environment.store, options_.format, environment.cache_folder) {}

  // Throws if a path does not exist.
  void Open(Destinations& destinations) override;
  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return queue_->files().empty() && !queue_->is_watching() && !may_forget_; }
  double share_read() const override;

  // Whether what was read of a stream, up to `position`, is still there to be read again.
  static bool CanReplay(storage::ObjectStore& store, const std::string& stream, const Json& position);

 private:
  // The reading of the first file in the queue.
  struct Reading {
    std::string stream;
    std::unique_ptr<FileReader> reader;        // Null if there is nothing to read.
    std::shared_ptr<const Block> first_block;  // Read to recognise the file, and not given yet.
    bool is_done = true;                       // Otherwise the file is looked at again soon, even if it stays as it is.

    LineReader* lines() const { return dynamic_cast<LineReader*>(reader.get()); }
  };
  enum class Step { kRead, kTakeFirstInQueue };

  Step Start(SourceFile& file);
  void StartPipe(SourceFile& file);
  Match StartKnown(SourceFile& file, KnownFile& known, bool has_moved = false);
  Step StartUnmatched(SourceFile& file, KnownFile* earlier, Match match);
  Step StartReplaced(SourceFile& file, KnownFile& earlier, Match match);
  void StartMoved(SourceFile& file, KnownFile& known);
  void StartAtEnd(SourceFile& file);
  void OpenReader(SourceFile& file, const std::string& stream, bool has_moved);
  void Postpone() { reading_ = {.is_done = false}; }
  bool WasRotatedAway(const KnownFile& known, const SourceFile& successor);
  bool WasEdited(const SourceFile& file, const KnownFile& earlier, bool was_rotated) const;
  bool RefusesEdits() const { return !options_.appends_replaced && destinations_->Appends(); }
  int64_t QuietMs(const SourceFile& file) const;
  Resumption PositionsOf(const KnownFile& known) const;

  std::shared_ptr<const Block> ReadBlock(SourceFile& file, Millis patience);
  void Finish();
  std::shared_ptr<const Block> ForgetFiles();

  const table::Environment& environment_;
  const Options options_;
  const FileOpener opener_;
  Destinations* destinations_ = nullptr;
  KnownFiles known_;
  std::unique_ptr<FileQueue> queue_;
  std::unique_ptr<FileTracer> tracer_;
  Reading reading_;
  bool is_rescanning_ = false;
  bool may_forget_ = true;  // Once the queue is empty, as any file that has only moved has been found by then.

  int64_t bytes_total_ = 0;
  int64_t bytes_finished_ = 0;
};

}  // namespace meltrun::ingest
