#pragma once

#include <optional>
#include <string>

#include "base/hash.h"
#include "ingest/source/input.h"
#include "ingest/source/source.h"

namespace meltrun::ingest {

// Reads one file or pipe as records: a line each, or a row of CSV.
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
    std::shared_ptr<const CsvHeader> csv;

    void Add(std::string_view bytes, int64_t newlines);
    Json ToPosition() const;
  };

  struct Options {
    std::string stream;
    std::string name;       // For messages.
    bool may_grow = false;  // Then a last line that is not finished yet is left unread.
    bool is_csv = false;
    bool is_raw = false;
    bool may_be_json = false;  // Whether only its name says that it is CSV.
    char delimiter = 0;        // With 0, the header row tells.
    bool has_decimal_commas = false;
    std::function<void(const std::string&)> notify = [](const std::string&) {};
    std::string stamp;  // Goes into the position at its end, by which it can be passed over unread the next time.
  };

  LineReader(std::unique_ptr<Input> input, Options options) : input_(std::move(input)), options_(std::move(options)) {}

  // Skips to the least wanted position if the input still starts as it did at each of them. Otherwise it stays at the
  // start, and returns false unless that is for a null. What it cannot read twice waits in a file under `spill_folder`.
  bool Resume(const Resumption& from, const std::filesystem::path& spill_folder);
  // The same for a file that has grown since this process read it, going only by both ends of what was read.
  bool Continue(const Progress& earlier);

  std::shared_ptr<const Block> Next(Millis patience) override;
  bool ended() const override { return ended_; }
  const Progress& progress() const { return progress_; }
  // Of the positions given to Resume, those that hold and have not been reached.
  Resumption Unreached() const;
  // Where a table is that has all that was given, if the input may grow. Blank lines after a record do not move it.
  Json PositionOfTables() const { return after_records_.is_null() ? progress_.ToPosition() : after_records_; }
  bool has_unfinished_line() const;
  void set_block_bytes(size_t bytes) { block_bytes_ = bytes; }

 private:
  size_t ReadSome(std::span<char> into);
  size_t Fill(std::span<char> room, Millis patience);
  std::string_view WholeRecords(std::string_view read) const;
  void NoteStart(std::string_view start);
  size_t ReadCsvHeader(std::string_view start);
  size_t CheckCsvStart(std::string_view next);
  void KeepCsvStart(std::string_view start);
  std::string PlaceOfHeader(std::string_view start) const;
  void RefuseGrownRow(std::string_view next) const;

  std::unique_ptr<Input> input_;
  std::optional<File> replay_;  // Read before `input_`.
  Options options_;
  std::shared_ptr<const std::vector<Json>> verified_ = std::make_shared<const std::vector<Json>>();
  std::vector<Json> wanted_;
  size_t block_bytes_ = kUsualBlockBytes;
  bool has_given_block_ = false;
  bool resumed_ = false;
  bool ended_ = false;
  std::exception_ptr failure_;
  Progress progress_;
  Json after_records_;
  std::string unfinished_line_;
  std::string csv_start_;  // All that has been read, until it has rows enough for the checks. Then empty.
};

}  // namespace meltrun::ingest
