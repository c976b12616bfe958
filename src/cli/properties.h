#pragma once

#include "iceberg/metadata.h"

namespace meltrun::cli {

// Throws now for a value that would fail some later commit or optimize.
void RequireValidProperties(const Properties& properties);

}  // namespace meltrun::cli
