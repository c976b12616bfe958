#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/file.h"
#include "storage/object_store.h"

namespace meltrun::ingest {

// The bytes of a file, a pipe or an object. Input that is compressed with gzip or zstd is decompressed, and text that
// has a byte-order mark or a stated encoding is converted to UTF-8.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // Reads a local file or a pipe. `name` is for error messages. An empty `encoding` means UTF-8.
  static std::unique_ptr<ByteStream> Of(const std::shared_ptr<File>& file, const std::string& name,
                                        const std::string& encoding);
  // Reads the first `size` bytes of an object.
  static std::unique_ptr<ByteStream> Of(storage::ObjectStore& store, const std::string& location, int64_t size,
                                        const std::string& encoding);

  // Blocks until it can read at least one byte. Returns the number of bytes read, which is 0 at the end of the input.
  virtual size_t ReadSome(std::span<char> into) = 0;
  // Waits up to `patience` for input. Returns whether ReadSome would now return without blocking.
  virtual bool Await(Millis /*patience*/) { return true; }
  // Moves to `offset`. Returns false, and does nothing, unless the stream is the unconverted bytes of a regular file.
  virtual bool Seek(int64_t /*offset*/) { return false; }
  // Whether a writer may still append to the input. That is so only for a regular file that is not compressed.
  virtual bool may_grow() const { return false; }
  // Whether the input so far ends in the middle of a character.
  virtual bool is_cut_off() const { return false; }
};

// Throws a usage error unless text can be read in `encoding`.
void RequireEncoding(const std::string& encoding);

}  // namespace meltrun::ingest
