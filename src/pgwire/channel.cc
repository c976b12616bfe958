#include "pgwire/channel.h"

#include <array>

#include "base/bytes.h"

namespace meltrun::pgwire {

std::optional<Message> Channel::Read(Allowance& allowance, int64_t bytes_max, Millis timeout) {
  const Deadline deadline = std::chrono::steady_clock::now() + timeout;
  const std::optional<std::string> type = ReadBytes(1, deadline);
  return type ? ReadBody(type->front(), allowance, bytes_max, deadline) : std::nullopt;
}

bool Channel::has_whole_message() const {
  const std::string_view unread = std::string_view(input_).substr(taken_);
  return unread.size() > 4 && LoadBig<uint32_t>(unread.substr(1)) < unread.size();
}

std::optional<Message> Channel::ReadStartup(Millis timeout) {
  Allowance allowance(kLoginMessageBytesMax);
  std::optional<Message> message =
      ReadBody(0, allowance, kLoginMessageBytesMax, std::chrono::steady_clock::now() + timeout);
  if (message) message->reservation = nullptr;
  return message;
}

std::optional<Message> Channel::ReadBody(char type, Allowance& allowance, int64_t bytes_max, Deadline deadline) {
  const std::optional<std::string> header = ReadBytes(4, deadline);
  if (!header) return std::nullopt;
  const int64_t length = int64_t{LoadBig<int32_t>(*header)} - 4;
  if (length < 0 || (type == 0 && length > bytes_max))
    throw SqlError(state::kProtocolViolation, "invalid message length", "This port speaks PostgreSQL's protocol.");
  if (length > bytes_max) {
    // A client reads no answer until it has sent the whole message.
    constexpr int64_t kStepBytes = 64 * kKiB;
    const Deadline soon = std::min(deadline, std::chrono::steady_clock::now() + std::chrono::seconds(2));
    for (int64_t left = length; left > 0 && std::chrono::steady_clock::now() < soon; left -= kStepBytes)
      ReadBytes(std::min(left, kStepBytes), soon);
    throw SqlError(state::kProgramLimitExceeded, fmt::format("a message may have up to {}, and this one has {}",
                                                             FormatBytes(bytes_max), FormatBytes(length)));
  }
  Allowance::Reservation reservation = allowance.Reserve(length);
  std::optional<std::string> body = ReadBytes(length, deadline);
  if (!body) return std::nullopt;
  return Message{type, *std::move(body), std::move(reservation)};
}

std::optional<std::string> Channel::ReadBytes(size_t count, Deadline deadline) {
  std::string bytes;
  bytes.reserve(count);
  for (;;) {
    const size_t usable = std::min(count - bytes.size(), input_.size() - taken_);
    bytes.append(input_, std::exchange(taken_, taken_ + usable), usable);
    if (bytes.size() == count) return bytes;
    std::array<char, 16 * kKiB> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const size_t length = stream_.Read(buffer, std::chrono::ceil<Millis>(deadline - std::chrono::steady_clock::now()));
    if (length == 0) return std::nullopt;
    input_.assign(buffer.data(), length);
    taken_ = 0;
  }
}

void Channel::Flush(const std::function<void()>& on_slow) {
  constexpr Millis kStep(50);
  constexpr Millis kPatience = std::chrono::seconds(30);
  // Whatever ends this call, no part of the output may be sent twice.
  const std::string output = std::exchange(output_, {});
  const auto start = std::chrono::steady_clock::now();
  Millis stalled{};
  for (std::string_view rest = output; !rest.empty();) {
    const size_t sent = stream_.Write(rest, kStep);
    rest.remove_prefix(sent);
    stalled = sent == 0 ? stalled + kStep : Millis(0);
    if (stalled >= kPatience) throw net::Disconnected();
    if (!rest.empty() && std::chrono::steady_clock::now() - start >= kStep) on_slow();
  }
}

}  // namespace meltrun::pgwire
