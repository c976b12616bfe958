#include "storage/ranges.h"

#include <algorithm>
#include <numeric>

#include "base/ahead.h"
#include "base/units.h"

namespace meltrun::storage {
namespace {

// In the time that S3 takes to answer, it sends about a megabyte. Long requests run faster side by side.
constexpr int64_t kGapMax = kMiB;
constexpr int64_t kJoinedMax = 8 * kMiB;

}  // namespace

std::vector<LazyBytes> FetchRanges(ObjectStore& store, const std::string& location, const CacheTag& tag,
                                   const std::vector<Extent>& extents) {
  for (const auto& [offset, length] : extents) RequirePossible(location, offset, length);
  std::vector<size_t> order(extents.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, {}, [&](size_t i) { return extents[i].offset; });

  ThreadPool* pool = store.RequestPool(location);
  std::vector<LazyBytes> results(extents.size());
  for (size_t first = 0, last = 0; first < order.size(); first = last) {
    Extent joined = extents[order[last++]];
    for (; pool != nullptr && last < order.size(); ++last) {
      const Extent& next = extents[order[last]];
      if (next.offset - joined.end() > kGapMax || next.end() - joined.offset > kJoinedMax) break;
      joined.length = std::max(joined.length, next.end() - joined.offset);
    }
    const auto bytes = std::make_shared<Ahead<BufferPtr>>(pool, [&store, location, tag, joined] {
      return store.ReadCachedRange(location, tag, joined.offset, joined.length);
    });
    for (const size_t i : std::span(order).subspan(first, last - first)) {
      results[i] = [bytes, start = extents[i].offset - joined.offset, length = extents[i].length] {
        return arrow::SliceBuffer(bytes->Get(), start, length);
      };
    }
  }
  return results;
}

}  // namespace meltrun::storage
