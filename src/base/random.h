#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace meltrun {

// From the system's entropy, so that processes never agree on a name.
int64_t RandomPositiveInt64();
std::string RandomBytes(size_t count);
std::string RandomUuid();

// For a simulation, which must be repeatable. Null goes back to the system's.
void ReplaceRandomness(std::function<char()> next_byte);

}  // namespace meltrun
