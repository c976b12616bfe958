#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/file.h"
#include "storage/object_store.h"

namespace meltrun::ingest {

// The bytes of a file, a pipe or an object. What is compressed with gzip or zstd comes unpacked, and text
// that has a byte-order mark or a given `encoding` comes as UTF-8.
class Input {
 public:
  virtual ~Input() = default;

  static std::unique_ptr<Input> Of(const std::shared_ptr<File>& file, const std::string& name,
                                   const std::string& encoding);
  static std::unique_ptr<Input> Of(storage::ObjectStore& store, const std::string& location, int64_t size,
                                   const std::string& encoding);

  // At least one byte; 0 means the end.
  virtual size_t ReadSome(std::span<char> into) = 0;
  // Whether ReadSome would return within `patience`.
  virtual bool Await(Millis /*patience*/) { return true; }
  // Goes to `offset` and returns true, if these are a regular file's own bytes.
  virtual bool Seek(int64_t /*offset*/) { return false; }
  // Whether it is a regular file whose last bytes may be the start of more, unlike a compressed one or an object.
  virtual bool may_grow() const { return false; }
  // Whether it ended within a character.
  virtual bool is_cut_off() const { return false; }
};

// Throws a usage error unless text can be read in `encoding`.
void RequireEncoding(const std::string& encoding);

}  // namespace meltrun::ingest
