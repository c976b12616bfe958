#pragma once

#include "base/bytes.h"

namespace meltrun::net {

// Reads the fields of a PostgreSQL protocol message in order. Throws if the message is too short.
class WireReader {
 public:
  explicit WireReader(std::string_view message) : rest_(message) {}

  std::string_view Bytes(size_t count) {
    if (count > rest_.size()) [[unlikely]]
      CutOff();
    const std::string_view bytes(rest_.begin(), rest_.begin() + count);
    rest_.remove_prefix(count);
    return bytes;
  }
  // Reads a big-endian integer.
  template <class T>
  T Take() {
    return LoadBig<T>(Bytes(sizeof(T)));
  }
  // Reads a null-terminated string.
  std::string_view Name() {
    const std::string_view name = Bytes(rest_.find('\0'));
    Bytes(1);
    return name;
  }
  std::string_view rest() const { return rest_; }

 private:
  [[noreturn]] static void CutOff() { throw Error("a message of PostgreSQL's protocol is cut off"); }

  std::string_view rest_;
};

}  // namespace meltrun::net
