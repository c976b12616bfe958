#pragma once

#include <expected>

#include "connectors/records/record_connector.h"

namespace meltrun::ingest {

// Reads again the records that a table has had, and decodes them as its route would. It writes nothing.
class Rereader final : private RecordSink {
 public:
  struct Request {
    int64_t from_ms = 0;                            // Messages from before this time may be left out.
    std::function<bool(const StreamLabel&)> wants;  // Which streams to read.
    table::Positions starts;                        // Where to start in some streams, in place of their beginnings.
    // Is given the numbers of some records that the table has had. Reading stops if it returns false.
    std::function<bool(const Block&, std::span<const uint32_t>)> visit;
  };

  // Loads the table as it is now. `route` is one of the connector's, which must outlive this.
  Rereader(const table::Environment& environment, const std::string& pipeline, const RecordConnector& connector,
           RecordRoute route, const catalog::TableName& table);

  const table::Table& table() { return destination_.table(); }
  // The route's positions in the table, by stream.
  const table::Positions& positions() const { return positions_; }

  // May be called once. Returns the streams that the source still has, as far as the table has had them.
  std::set<std::string> Read(Request request);
  // The changes that these records make, or the error of the first one that is bad.
  std::expected<std::vector<table::ChangeBatch>, Error> Decode(const Block& block, std::span<const uint32_t> records);

 private:
  void Refresh() override {}
  Resumption Resume(const std::string& stream, const std::string& topic) override;
  bool Wants(std::span<const Header> headers) const override { return router_.Wants(headers); }
  table::Positions Known() const override;
  bool Knows(const std::string& stream) const override { return router_.Knows(stream); }
  bool Appends() const override { return false; }
  size_t BlockBytes() const override { return kUsualBlockBytes; }

  const RecordConnector& connector_;
  const RecordRoute route_;
  DestinationSet destinations_;
  Destination& destination_;
  Router router_;
  TableDecoder& decoder_;
  table::Positions positions_;
  Request request_;
  std::set<std::string> intact_;
};

// The route as a replay uses it: the first of its pipeline, which stops at a bad record and says nothing.
RecordRoute ForReplay(RecordRoute route);

}  // namespace meltrun::ingest
