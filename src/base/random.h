#pragma once

#include <cstdint>
#include <string>

namespace meltrun {

// From the system's entropy, so that processes never agree on a name.
int64_t RandomPositiveInt64();
std::string RandomBytes(size_t count);
std::string RandomUuid();

}  // namespace meltrun
