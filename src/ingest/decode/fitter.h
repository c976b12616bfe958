#pragma once

#include <string_view>

#include "ingest/decode/column_changes.h"
#include "ingest/decode/layout.h"

namespace meltrun::ingest {

enum class InputFormat { kAuto, kDebezium, kJson };
enum class WriteMode { kAuto, kAppend, kUpsert };

struct DecodeOptions {
  InputFormat format = InputFormat::kAuto;
  bool with_keys = false;
  WriteMode write_mode = WriteMode::kAuto;
  std::vector<std::string> key;
  Columns declared;
  SchemaChanges schema_changes = SchemaChanges::kEvolve;
};

// The slow path of decoding. It sees, in order, each record that stopped the fast one, and works out the layout that
// it needs. So the outcome is that of decoding on one thread, however many ran ahead.
class Fitter {
 public:
  Fitter(DecodeOptions options, int format_version) : options_(std::move(options)), format_version_(format_version) {}

  // `table` is null if it does not exist yet.
  Layout Start(const iceberg::TableMetadata* table) const;
  // A layout under which `record` decodes. Throws an Error if the record is bad.
  Layout Fit(Layout layout, std::string_view record) const;

 private:
  struct Parts;

  void DecideShape(Layout& layout, const Json& payload) const;
  void LearnColumns(Layout& layout, const Parts& parts, bool creating) const;
  void DecideKey(Layout& layout, const Json* message_key) const;

  DecodeOptions options_;
  int format_version_;
};

}  // namespace meltrun::ingest
