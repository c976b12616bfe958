#pragma once

#include <optional>
#include <string>

#include "base/hash.h"
#include "connectors/files/block_reader.h"
#include "connectors/files/byte_stream.h"
#include "connectors/files/csv_header.h"
#include "connectors/files/record_cutter.h"
#include "connectors/files/record_samples.h"

namespace meltrun::ingest {

// Reads the text of one file or pipe as records: JSON objects, CSV rows or raw lines.
//
// A position is a byte offset with a hash of everything before it. So input that has grown is continued, and a change
// anywhere in what was read is noticed.
class LineReader final : public BlockReader {
 public:
  // The JSON member of a position that stores Progress::has_cr_newlines.
  static constexpr const char* kCrNewlinesMember = "cr";

  // The part of the input that has been read.
  struct Progress {
    int64_t offset = 0;
    int64_t lines = 0;
    RunningHash hash;
    std::string head;  // The start of the first line. It shows that a pipe has other data without waiting for more.
    bool head_is_whole = false;  // Whether `head` has reached a newline or its size limit.
    std::string tail;            // The last bytes that were read.
    RecordSamples samples;
    bool has_cr_newlines = false;          // Whether a carriage return alone ends a line.
    bool is_in_array = false;              // Whether `offset` lies within a top-level JSON array.
    std::shared_ptr<const CsvHeader> csv;  // Null unless the input is CSV and its header has been read.

    // Advances over `bytes`, which contain `newlines` line ends.
    void Add(std::string_view bytes, int64_t newlines);
    Json ToPosition() const;
  };

  struct Options {
    FileLabel label;
    bool may_grow = false;  // If set, an unfinished last record is left unread.
    bool is_pipe = false;
    bool is_csv = false;
    bool is_raw = false;       // Whether each line is a record that is not parsed.
    bool may_be_json = false;  // Whether `is_csv` is only a guess from the name, which the content may overrule.
    CsvOptions csv;
    // Where Resume saves input that cannot be read twice, such as a pipe. If this is empty, nothing can be read from
    // such input after Resume.
    std::filesystem::path spill_folder;
  };

  LineReader(std::unique_ptr<ByteStream> input, Options options)
      : input_(std::move(input)), options_(std::move(options)) {}

  PositionMatch Resume(const Resumption& from) override;
  // A cheap alternative to Resume for a file that has grown since this process read it. It compares only the head and
  // the tail of `earlier`. Returns false, and stays at the start, if they differ.
  bool Continue(const Progress& earlier);
  Resumption Unreached() const override;

  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return ended_ && !failure_; }
  const Progress& progress() const { return progress_; }
  // Whether a CSV row or a raw line is unread because its newline has not come yet.
  bool has_unfinished_row() const;
  // The temporary file with what Resume has read from input that cannot be read twice, or null.
  const std::shared_ptr<File>& spilled() const { return replay_; }
  // Declares that the file will not grow, so that a last row without a newline is read. An unfinished JSON object is
  // still left unread.
  void TakeLastRowAsWhole() { options_.may_grow &= !options_.is_csv && !options_.is_raw; }
  void set_block_bytes(size_t bytes) { block_bytes_ = bytes; }

 private:
  std::optional<Progress> Verify(const std::vector<Json>& positions, std::string& first_bytes);
  void SpillWhatIsReady(int64_t bytes);
  size_t ReadSome(std::span<char> into);
  size_t Fill(std::span<char> room, Millis patience);
  void CheckFormat(std::string_view start);
  CutText Cut(std::string_view text);
  CutText CutCsv(std::string_view text, TextEnd end);
  void ReadCsvStart(std::string_view start, bool is_checked);
  void RefuseGrownRow(std::string_view next) const;

  std::unique_ptr<ByteStream> input_;
  std::shared_ptr<File> replay_;  // The spilled input, which is read before `input_`.
  Options options_;
  // The positions given to Resume that match the input.
  std::shared_ptr<const std::vector<Json>> verified_ = std::make_shared<const std::vector<Json>>();
  std::vector<Json> wanted_;
  size_t block_bytes_ = kUsualBlockBytes;
  bool has_returned_block_ = false;
  bool resumed_ = false;
  bool ended_ = false;
  std::exception_ptr failure_;  // Thrown once the records before it have been returned.
  Progress progress_;
  std::string unfinished_;  // The start of a record whose end has not been read yet.
  std::string csv_start_;   // All CSV text read so far. Empty once it has had enough rows for the header checks.
};

}  // namespace meltrun::ingest
