#pragma once

#include <span>

#include "base/bytes.h"
#include "pgwire/backend.h"
#include "pgwire/sql_error.h"

// Writes the messages that a server sends.
namespace meltrun::pgwire {

// Appends one message to a string, field by field. The message is complete once this object is destroyed.
class MessageWriter {
 public:
  MessageWriter(std::string& out, char type) : out_(out), start_(out.size() + 1) { (out += type).append(4, '\0'); }
  MessageWriter(const MessageWriter&) = delete;
  ~MessageWriter() { StoreLength(out_, start_, out_.size() - start_); }

  MessageWriter& Int16(std::integral auto value) {
    return Bytes(LittleBytes(std::byteswap(static_cast<int16_t>(value))));
  }
  MessageWriter& Int32(std::integral auto value) {
    return Bytes(LittleBytes(std::byteswap(static_cast<int32_t>(value))));
  }
  MessageWriter& Bytes(std::string_view bytes) {
    out_ += bytes;
    return *this;
  }
  // Appends `text`, up to any null byte in it, and a null byte.
  MessageWriter& String(std::string_view text) { return Bytes(text.substr(0, text.find('\0'))).Bytes({"\0", 1}); }

  // Overwrites the four bytes at `place` with a length.
  static void StoreLength(std::string& out, size_t place, size_t length) {
    const uint32_t big = std::byteswap(static_cast<uint32_t>(length));
    std::memcpy(&out[place], &big, sizeof big);
  }

 private:
  std::string& out_;
  size_t start_;
};

// Appends a message that has no fields.
inline void AppendEmptyMessage(std::string& out, char type) { const MessageWriter message(out, type); }

// `severity` is "ERROR" or "FATAL" for an ErrorResponse, and "WARNING" or "NOTICE" for a NoticeResponse.
void AppendReport(std::string& out, std::string_view severity, const SqlError& error);
// Appends a RowDescription, or NoData if there are no columns.
void AppendDescription(std::string& out, std::span<const Column> columns, const RowFormat& format);

// Appends rows as DataRow or CopyData messages.
class RowWriter {
 public:
  // Appends the value of a column to a string. For a null it appends nothing, and returns false.
  using AppendValue = std::function<bool(size_t column, std::string& out)>;

  RowWriter(RowFormat format, std::span<const Column> columns);

  void AppendRow(std::string& out, const AppendValue& append);
  // What goes before and after the rows of a COPY. The first row of a binary one comes with the file's header.
  void AppendCopyStart(std::string& out);
  void AppendCopyEnd(std::string& out, bool had_rows) const;

 private:
  void AppendCsvValue(std::string& out, bool is_forced) const;
  void AppendTextValue(std::string& out) const;

  const RowFormat format_;
  std::vector<std::string> names_;
  std::vector<bool> is_quoted_;
  bool is_first_ = true;
  std::string value_;  // The text of one value, before it is escaped.
};

}  // namespace meltrun::pgwire
