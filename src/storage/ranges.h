#pragma once

#include <vector>

#include "base/extent.h"
#include "storage/object_store.h"

namespace meltrun::storage {

// Reads several byte ranges of one file, and returns a function for each that gives its bytes. From a remote store the
// reads start at once, and nearby ranges share a request; from a local one, each is read when it is asked for. Only one
// thread at a time may use the results.
std::vector<LazyBytes> FetchRanges(ObjectStore& store, const std::string& location, const CacheTag& tag,
                                   const std::vector<Extent>& extents);

}  // namespace meltrun::storage
