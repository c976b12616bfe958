#include "base/random.h"

#include <sys/random.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"

namespace meltrun {
namespace {

std::function<char()> replacement;

}  // namespace

void ReplaceRandomness(std::function<char()> next_byte) { replacement = std::move(next_byte); }

int64_t RandomPositiveInt64() { return static_cast<int64_t>(LoadLittle<uint64_t>(RandomBytes(8)) >> 1U | 1U); }

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  if (replacement) {
    std::ranges::generate(bytes, replacement);
  } else if (getrandom(bytes.data(), count, 0) != static_cast<ssize_t>(count)) {
    throw Error::System("read", "random bytes");
  }
  return bytes;
}

std::string RandomUuid() {
  std::string bytes = RandomBytes(16);
  bytes[6] = static_cast<char>((bytes[6] & 0x0f) | 0x40);  // Version 4.
  bytes[8] = static_cast<char>((bytes[8] & 0x3f) | 0x80);
  return FormatUuid(bytes);
}

}  // namespace meltrun
