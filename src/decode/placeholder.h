#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace meltrun::ingest {

// Recognizes the placeholder that Debezium sends for a large (TOASTed) value that an update did not change. It takes
// another form for each column type.
class Placeholder {
 public:
  // `configured` is Debezium's unavailable.value.placeholder: text, or "hex:" and bytes. Throws a usage error.
  explicit Placeholder(std::string_view configured);
  // The placeholder that Debezium uses unless it is configured otherwise.
  static std::shared_ptr<const Placeholder> Default();

  // The placeholder's bytes as numbers. In an array of numbers, dates or times, Debezium sends one element for each.
  const std::vector<int64_t>& codes() const { return codes_; }
  // Whether `text` is the placeholder in one of its forms for strings, bytes, UUIDs and hstores.
  bool IsText(std::string_view text) const {
    return text.size() >= size_min_ && (std::ranges::contains(texts_, text) || text.starts_with(hstore_start_));
  }
  // Whether the JSON array that starts at `json` equals codes(). The array must lie in a padded record.
  bool IsJsonArray(const char* json) const;

 private:
  std::vector<int64_t> codes_;
  std::vector<std::string> texts_;
  std::string hstore_start_;
  size_t size_min_ = 0;
};

}  // namespace meltrun::ingest
