#pragma once

#include <functional>

#include "net/stream.h"
#include "pgwire/allowance.h"

namespace meltrun::pgwire {

// The largest message that a client may send once it has logged in, and before.
inline constexpr int64_t kMessageBytesMax = 8 * kMiB;
inline constexpr int64_t kLoginMessageBytesMax = 10'000;

// A message from a client.
struct Message {
  char type = 0;  // 0 for the messages that start a connection, which have no type.
  std::string body;
  Allowance::Reservation reservation;
};

// Reads a client's messages from a stream, and buffers the answers.
class Channel {
 public:
  explicit Channel(net::Stream& stream) : stream_(stream) {}

  // Read and ReadStartup return nothing if the whole message has not come within `timeout`. They throw an SqlError for
  // a length that is impossible or too large, after which the connection is of no more use.
  std::optional<Message> Read(Allowance& allowance, int64_t bytes_max, Millis timeout);
  std::optional<Message> ReadStartup(Millis timeout);
  // Whether bytes have come that are not part of a message that was read.
  bool has_unread_bytes() const { return taken_ < input_.size(); }
  // Whether the next Read will not wait.
  bool has_whole_message() const;

  // What is appended to this is sent by the next Flush.
  std::string& output() { return output_; }
  // Sends the output. If the client is slow to take it, `on_slow` is called, perhaps several times. Throws
  // net::Disconnected if the client takes nothing for half a minute.
  void Flush(const std::function<void()>& on_slow = [] {});

  bool IsClosed() { return stream_.IsClosed(); }

 private:
  using Deadline = std::chrono::steady_clock::time_point;

  std::optional<Message> ReadBody(char type, Allowance& allowance, int64_t bytes_max, Deadline deadline);
  std::optional<std::string> ReadBytes(size_t count, Deadline deadline);

  net::Stream& stream_;
  std::string input_;
  size_t taken_ = 0;  // How much of `input_` has been read.
  std::string output_;
};

}  // namespace meltrun::pgwire
