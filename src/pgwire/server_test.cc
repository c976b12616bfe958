#include "pgwire/server.h"

#include <gmock/gmock.h>
#include <libpq-fe.h>

namespace meltrun::pgwire {
namespace {

// Every query runs until it is ended.
class EndlessBackend final : public Backend {
 public:
  Reply Describe(const Query&, const Check&) override { return {}; }
  Reply Open(const Query&, const Check& check) override {
    for (;; std::this_thread::sleep_for(Millis(1))) check();
  }
  Reply Fetch(int64_t, const Check&) override { return {}; }
  void Yield() override {}
  void Close(int64_t) override {}
  void EndTransaction() override {}
};

using Client = std::unique_ptr<PGconn, decltype(&PQfinish)>;

Client StartEndlessQuery(int port) {
  const std::string address = fmt::format("host=127.0.0.1 port={} password=secret gssencmode=disable", port);
  Client client(PQconnectdb(address.c_str()), PQfinish);
  EXPECT_EQ(PQsendQuery(client.get(), "select 1"), 1) << PQerrorMessage(client.get());
  return client;
}

TEST(WireServer, CancelsOnlyTheSessionThatIsMeantAndStopsWithBusyOnes) {
  std::optional<Server> server(std::in_place, Server::Options{{"127.0.0.1", 0}, "secret"},
                               [] { return std::make_unique<EndlessBackend>(); });
  const Client bystander = StartEndlessQuery(server->port());
  const Client canceled = StartEndlessQuery(server->port());
  const std::unique_ptr<PGcancel, decltype(&PQfreeCancel)> request(PQgetCancel(canceled.get()), PQfreeCancel);
  for (std::string error(256, '\0'); PQconsumeInput(canceled.get()) == 1 && PQisBusy(canceled.get()) == 1;)
    ASSERT_EQ(PQcancel(request.get(), error.data(), static_cast<int>(error.size())), 1) << error;
  EXPECT_THAT(PQerrorMessage(canceled.get()), testing::HasSubstr("due to user request"));
  EXPECT_TRUE(PQconsumeInput(bystander.get()) == 1 && PQisBusy(bystander.get()) == 1);
  server.reset();
  PQclear(PQgetResult(bystander.get()));
  EXPECT_EQ(PQstatus(bystander.get()), CONNECTION_BAD);
}

}  // namespace
}  // namespace meltrun::pgwire
