#include "net/socket_owner.h"

#include <absl/cleanup/cleanup.h>
#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"

namespace meltrun::net {
namespace {

// The messages of sock_diag(7).
struct SocketQuestion {
  nlmsghdr header;
  inet_diag_req_v2 request;
};

struct SocketAnswer {
  nlmsghdr header;
  inet_diag_msg socket;
};

Error CannotIdentify() {
  return Error(Error::System("ask the kernel for", "the user of a connection").what(),
               "Start the server with MELTRUN_TOKEN, and send that token.", ErrorKind::kInternal);
}

}  // namespace

std::optional<uid_t> SocketOwner(const Endpoint& client, const Endpoint& server) {
  const int family = client.address.contains(':') ? AF_INET6 : AF_INET;
  SocketQuestion question{
      .header = {.nlmsg_len = sizeof(SocketQuestion), .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
      .request = {.sdiag_family = static_cast<uint8_t>(family), .sdiag_protocol = IPPROTO_TCP, .idiag_states = ~0U}};
  inet_diag_sockid& id = question.request.id;
  id.idiag_sport = htons(static_cast<uint16_t>(client.port));
  id.idiag_dport = htons(static_cast<uint16_t>(server.port));
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  if (inet_pton(family, client.address.c_str(), id.idiag_src) != 1 ||
      inet_pton(family, server.address.c_str(), id.idiag_dst) != 1)
    return std::nullopt;

  const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (kernel < 0) throw CannotIdentify();
  const absl::Cleanup closing = [kernel] { close(kernel); };
  SocketAnswer answer{};
  if (send(kernel, &question, sizeof question, 0) < 0 || recv(kernel, &answer, sizeof answer, 0) < 0)
    throw CannotIdentify();
  // Without such a connection, the kernel may describe a socket that listens on the client's port. And it reports a
  // socket that its process has closed as root's, with no inode.
  const inet_diag_msg& found = answer.socket;
  if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || found.id.idiag_dport != id.idiag_dport ||
      found.idiag_inode == 0)
    return std::nullopt;
  return found.idiag_uid;
}

}  // namespace meltrun::net
