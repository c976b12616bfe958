#pragma once

#include <vector>

#include "base/extent.h"
#include "storage/object_store.h"

namespace meltrun::storage {

// The bytes of each extent. From a remote store they start to come at once, and neighbours share a request; from a
// local one they are read when asked for. The results are for one thread at a time.
std::vector<LazyBytes> FetchRanges(ObjectStore& store, const std::string& location, const std::vector<Extent>& extents);

}  // namespace meltrun::storage
