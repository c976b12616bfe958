#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace meltrun {

// These draw on the operating system's entropy, so that two processes never generate the same id or file name.
int64_t RandomPositiveInt64();
std::string RandomBytes(size_t count);
std::string RandomUuid();

// Makes the functions above draw from `next_byte`, so that a simulation is repeatable. Null restores the system's
// entropy.
void ReplaceRandomness(std::function<char()> next_byte);

}  // namespace meltrun
