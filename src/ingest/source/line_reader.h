#pragma once

#include <optional>
#include <string>

#include "base/hash.h"
#include "ingest/source/csv_header.h"
#include "ingest/source/file_reader.h"
#include "ingest/source/input.h"
#include "ingest/source/record_cutter.h"
#include "ingest/source/record_samples.h"

namespace meltrun::ingest {

// Reads the text of one file or pipe as records: JSON objects, rows of CSV or raw lines.
//
// Its position is a byte offset with a hash of everything before it. So input that has grown is continued, and input
// that differs anywhere in what was read is noticed.
class LineReader final : public FileReader {
 public:
  static constexpr const char* kCrNewlinesMember = "cr";  // Of a position.

  // The part of the input that has been read.
  struct Progress {
    int64_t offset = 0;
    int64_t lines = 0;
    RunningHash hash;
    std::string head;  // The start of the first line, by which a pipe of other data is known without waiting for more.
    bool head_is_whole = false;
    std::string tail;  // The last bytes.
    RecordSamples samples;
    bool has_cr_newlines = false;  // Whether a carriage return alone ends a line.
    bool is_in_array = false;
    std::shared_ptr<const CsvHeader> csv;

    void Add(std::string_view bytes, int64_t newlines);
    Json ToPosition() const;
  };

  struct Options {
    FileLabel label;
    bool may_grow = false;  // Then a last record that is not finished yet is left unread.
    bool is_pipe = false;
    bool is_csv = false;
    bool is_raw = false;
    bool may_be_json = false;  // Whether only its name says that it is CSV.
    CsvOptions csv;
    // Where Resume keeps what it cannot read twice. Without one, nothing can be read after a Resume of such input.
    std::filesystem::path spill_folder;
  };

  LineReader(std::unique_ptr<Input> input, Options options) : input_(std::move(input)), options_(std::move(options)) {}

  Match Resume(const Resumption& from) override;
  // Resumes a file that has grown since this process read it, going only by both ends of what was read.
  bool Continue(const Progress& earlier);
  Resumption Unreached() const override;

  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return ended_ && !failure_; }
  const Progress& progress() const { return progress_; }
  // Whether a row of CSV or a raw line waits for its newline.
  bool has_unfinished_row() const;
  // What Resume has read of input that cannot be read twice. May be null.
  const std::shared_ptr<File>& spilled() const { return replay_; }
  // For a file that will not grow any more. An unfinished JSON object is still left unread.
  void TakeLastRowAsWhole() { options_.may_grow &= !options_.is_csv && !options_.is_raw; }
  void set_block_bytes(size_t bytes) { block_bytes_ = bytes; }

 private:
  std::optional<Progress> Verify(const std::vector<Json>& positions, std::string& first_bytes);
  void SpillWhatIsReady(int64_t bytes);
  size_t ReadSome(std::span<char> into);
  size_t Fill(std::span<char> room, Millis patience);
  void NoteStart(std::string_view start);
  CutText Cut(std::string_view text);
  CutText CutCsv(std::string_view text, TextEnd end);
  void ReadCsvStart(std::string_view start, bool is_checked);
  void RefuseGrownRow(std::string_view next) const;

  std::unique_ptr<Input> input_;
  std::shared_ptr<File> replay_;  // Read before `input_`.
  Options options_;
  std::shared_ptr<const std::vector<Json>> verified_ = std::make_shared<const std::vector<Json>>();
  std::vector<Json> wanted_;
  size_t block_bytes_ = kUsualBlockBytes;
  bool has_given_block_ = false;
  bool resumed_ = false;
  bool ended_ = false;
  std::exception_ptr failure_;
  Progress progress_;
  std::string unfinished_;
  std::string csv_start_;  // All that has been read, until it has rows enough for the checks. Then empty.
};

}  // namespace meltrun::ingest
