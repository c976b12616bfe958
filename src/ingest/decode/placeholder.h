#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace meltrun::ingest {

// What Debezium sends in place of a large value that did not change, in the forms that it takes for each type.
class Placeholder {
 public:
  // `configured` is Debezium's unavailable.value.placeholder: text, or "hex:" and bytes. Throws a usage error.
  explicit Placeholder(std::string_view configured);
  static std::shared_ptr<const Placeholder> Default();

  // In an array of numbers, dates or times, the placeholder is one item for each of these.
  const std::vector<int64_t>& codes() const { return codes_; }
  bool IsText(std::string_view text) const {
    return text.size() >= size_min_ && (std::ranges::contains(texts_, text) || text.starts_with(hstore_start_));
  }
  // Whether the JSON array that starts at `json` is the codes. It lies in a padded record.
  bool IsJsonArray(const char* json) const;

 private:
  std::vector<int64_t> codes_;
  std::vector<std::string> texts_;
  std::string hstore_start_;
  size_t size_min_ = 0;
};

}  // namespace meltrun::ingest
