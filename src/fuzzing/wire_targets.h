#pragma once

#include "fuzzing/target.h"
#include "pgwire/login.h"
#include "pgwire/messages.h"
#include "pgwire/session.h"
#include "sql/postgres/syntax.h"

// The targets for what clients send to the SQL port.
namespace meltrun::fuzzing {

// A client that sends some bytes, and then closes its connection.
class ScriptedClient final : public net::Stream {
 public:
  explicit ScriptedClient(std::string_view script) : script_(script) {}

  size_t Read(std::span<char> buffer, Millis) override {
    if (script_.empty()) throw net::Disconnected();
    const size_t count = script_.copy(buffer.data(), buffer.size());
    script_.remove_prefix(count);
    return count;
  }
  size_t Write(std::string_view bytes, Millis) override {
    received += bytes;
    return bytes.size();
  }
  bool IsClosed() override { return false; }

  std::string received;

 private:
  std::string_view script_;
};

// Answers every query with its own text, twice, in two pieces. It checks that each cursor is used as it should be.
class EchoBackend final : public pgwire::Backend {
 public:
  pgwire::Reply Describe(const pgwire::Query& query, const Check&) override {
    return {.columns = {{"text"}}, .parameter_types = std::vector(query.parameters.size(), pgwire::kTextOid)};
  }
  pgwire::Reply Open(const pgwire::Query& query, const Check&) override {
    pgwire::Reply reply{.columns = {{"text"}}};
    if (query.may_change_views) return reply;
    pgwire::RowWriter(query.format, reply.columns).AppendRow(reply.rows, [&](size_t, std::string& out) {
      out += sql::postgres::ToDuckDbSyntax(query.text);
      return true;
    });
    reply.cursor = ++last_cursor_;
    open_rows[reply.cursor] = reply.rows;
    return reply;
  }
  pgwire::Reply Fetch(int64_t cursor, const Check&) override {
    Invariant(open_rows.contains(cursor));
    return {.rows = std::move(open_rows.extract(cursor).mapped())};
  }
  void Yield() override {}
  void Close(int64_t cursor) override { Invariant(open_rows.erase(cursor) == 1); }
  void EndTransaction() override {}

  std::map<int64_t, std::string> open_rows;

 private:
  int64_t last_cursor_ = 0;
};

inline Target WireSessionTarget() {
  using pgwire::MessageWriter;
  std::vector<std::string> seeds;
  for (const char* query :
       {R"(begin read only; savepoint s; set local time zone 'UTC'; rollback to s; show all; commit and chain)",
        R"(select E'\u00e9\n', $a$;$a$, "q""", 1.5e-3 operator(pg_catalog.~) x /* /* */ */ collate "C" -- end)",
        R"(copy s.t (a) to stdout (format csv, header, null 'N', force_quote *); copy (select 1) to stdout binary)",
        R"(prepare p(int) as select $1; execute p(2); deallocate all; discard all; create view v as select 1)",
        R"(declare c binary cursor with hold for select 1; fetch forward 1 from c; move all c; close c; reset all)"})
    MessageWriter(seeds.emplace_back(), 'Q').String(query);
  std::string& extended = seeds.emplace_back();
  MessageWriter(extended, 'P').String("s").String("select $1, $2").Int16(1).Int32(23);
  MessageWriter(extended, 'D').Bytes("S").String("s");
  MessageWriter(extended, 'B')
      .String("p")
      .String("s")
      .Int16(1)
      .Int16(1)
      .Int16(2)
      .Int32(1)
      .Bytes("x")
      .Int32(-1)
      .Int16(0);
  MessageWriter(extended, 'D').Bytes("P").String("p");
  MessageWriter(extended, 'E').String("p").Int32(1);
  MessageWriter(extended, 'C').Bytes("P").String("p");
  pgwire::AppendEmptyMessage(extended, 'S');
  for (std::string& seed : seeds) pgwire::AppendEmptyMessage(seed, 'X');
  return {"wire-session", seeds, [](std::string_view script) {
            ScriptedClient client(script);
            pgwire::Channel channel(client);
            EchoBackend backend;
            pgwire::Allowance allowance(16 * kMiB);
            const bool has_ended_well = Accepts([&] {
              pgwire::Session(channel, backend, allowance, {pgwire::Settings(), true, std::chrono::hours(1)}).Run();
            });
            // Nothing is left open or reserved, and the answers are whole messages.
            Invariant(backend.open_rows.empty() && Accepts([&] { allowance.Reserve(16 * kMiB); }));
            bool has_error = false;
            for (std::string_view rest = client.received; !rest.empty();) {
              const size_t size = 1 + LoadBig<uint32_t>(rest.substr(1));
              Invariant(size <= rest.size() && (rest[0] != 'E' || !rest.substr(0, size).contains("HThis is a bug")));
              has_error |= rest[0] == 'E';
              rest.remove_prefix(size);
            }
            if (has_error || !has_ended_well) throw Error("the client was refused");
          }};
}

inline Target WireLoginTarget() {
  using pgwire::MessageWriter;
  std::string seed;
  MessageWriter(seed, ' ')
      .Int32(3U << 16U)
      .String("user")
      .String("u")
      .String("options")
      .String("-c live=off")
      .String("");
  const std::string first = "n,,n=,r=nonce";
  MessageWriter(seed, 'p').String("SCRAM-SHA-256").Int32(first.size()).Bytes(first);
  MessageWriter(seed, 'p').Bytes("c=biws,r=nonce,p=AAAA");
  return {"wire-login", {seed.substr(1)}, [](std::string_view script) {
            static const pgwire::Scram::Verifiers kVerifiers({"secret"});
            ScriptedClient client(script);
            pgwire::Channel channel(client);
            SettingsOf(pgwire::Startup::Read(channel));
            pgwire::Scram scram(kVerifiers, "certificate");
            // No script can know the server's nonce.
            Invariant(!Accepts([&] { Authenticate(channel, scram); }));
          }};
}

}  // namespace meltrun::fuzzing
