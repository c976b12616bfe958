#pragma once

#include <optional>

#include "ingest/decode/column_changes.h"
#include "ingest/decode/layout.h"

namespace meltrun::ingest {

struct Sighting;

enum class WriteMode { kAuto, kAppend, kUpsert, kOverwrite };

struct DecodeOptions {
  InputFormat format = InputFormat::kAuto;
  bool with_keys = false;
  WriteMode write_mode = WriteMode::kAuto;
  std::vector<std::string> key;
  Columns declared;
  SchemaChanges schema_changes = SchemaChanges::kEvolve;
  Selection::Options selection;
  char delimiter = ',';  // Of CSV in messages.
  bool has_decimal_commas = false;
  std::shared_ptr<Schemas> schemas;
  bool merges_sources = false;
  std::shared_ptr<const Placeholder> placeholder = Placeholder::Default();
  // The columns that partitions or tiles use as times. In a new table their ISO 8601 text becomes one.
  std::vector<std::string> time_columns;
  std::function<void(const std::string&)> notify;
};

// The slow path of decoding. It sees, in order, each record that stopped the fast one, and works out the layout that
// it needs. So the outcome is that of decoding on one thread, however many ran ahead.
class Fitter {
 public:
  // The table that the rows are for.
  struct Target {
    int format_version = 3;
    Columns columns;  // None if it does not exist yet.
    std::vector<std::string> key;
    bool is_key_fixed = false;
    // With partial updates, the columns that this stream has written so far.
    std::optional<std::vector<std::string>> owned;
    SourceHistory source;
  };

  Fitter(DecodeOptions options, Target target) : options_(std::move(options)), target_(std::move(target)) {}

  Layout Start() const;
  // A layout under which the record decodes. Throws an Error if it is bad.
  Layout Fit(Layout layout, const Block& block, uint32_t record) const;
  // From a layout that fits the first record to the one that Fit would reach after more of them. It goes on for as long
  // as they only bring new fields, and leaves anything else to Fit.
  Layout FitAhead(Layout layout, const Block& block, std::span<const uint32_t> records) const;

 private:
  void AddFields(Layout& layout, const Block& block, std::span<const uint32_t> records, SchemaChanges policy) const;
  void Grant(Layout& layout, const Misfit::NewType& field, SchemaChanges policy) const;
  bool Learn(Layout& layout, Sighting seen, const Block& block, bool creating) const;
  void LearnColumnNames(Layout& layout, const Sighting& seen, bool creating) const;
  bool LearnSchema(Layout& layout, const Sighting& seen, const Block& block, bool creating) const;
  void Settle(Layout& layout, const Block& block, uint32_t record, SchemaChanges policy, bool is_outdated) const;
  bool DeclareTimeColumns(Layout& layout, const Block& block, uint32_t record) const;
  void DecideKey(Layout& layout, const std::vector<std::string>& message_key) const;
  void Merge(Layout& layout, Columns incoming, SchemaChanges policy) const;

  DecodeOptions options_;
  Target target_;
};

}  // namespace meltrun::ingest
