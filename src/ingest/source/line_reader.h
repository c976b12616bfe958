#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "base/hash.h"
#include "ingest/source/source.h"

namespace meltrun::ingest {

// Reads one file or pipe as records, a line each.
//
// Its position is a byte offset with a hash of everything before it. So input that has grown is continued, and input
// that differs anywhere in what was read is known to be new.
class LineReader final : public Source {
 public:
  // The part of the input that has been read.
  struct Progress {
    int64_t offset = 0;
    int64_t lines = 0;
    RunningHash hash;
    std::string head;  // The start of the first line, by which a pipe of other data is known without waiting for more.
    bool head_is_whole = false;
    std::string tail;  // The last bytes.

    void Add(std::string_view bytes, int64_t newlines);
    Json ToPosition() const;
  };

  // `name` is for messages. If the file `may_grow`, a last line that is not finished yet is left unread.
  LineReader(File file, std::string stream, std::string name, bool may_grow = false)
      : file_(std::move(file)), stream_(std::move(stream)), name_(std::move(name)), may_grow_(may_grow) {}

  // Skips to `position` if the input still starts as it did. Otherwise it stays at the start and returns false.
  // What it reads from a pipe meanwhile waits in a file under `spill_folder`.
  bool Resume(const Json& position, const std::filesystem::path& spill_folder);
  // The same for a file that has grown since this process read it, going only by both ends of what was read.
  bool Continue(const Progress& earlier);

  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return ended_; }
  File TakeFile() && { return std::move(file_); }
  const Progress& progress() const { return progress_; }

 private:
  size_t ReadSome(std::span<char> into);

  File file_;
  std::optional<File> replay_;  // Read before `file_`.
  std::string stream_;
  std::string name_;
  bool may_grow_;
  bool has_given_block_ = false;
  bool resumed_ = false;
  bool ended_ = false;
  Progress progress_;
  std::string unfinished_line_;
};

}  // namespace meltrun::ingest
