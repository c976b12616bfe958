#include "connectors/postgres/pgoutput.h"

#include "net/wire_reader.h"

namespace meltrun::ingest::postgres {
namespace {

Error UnknownMessage(char kind) {
  return Error(fmt::format("PostgreSQL has sent something of the unknown kind {:?}", kind));
}

Relation TakeRelation(net::WireReader& wire) {
  Relation relation{wire.Take<Oid>()};
  wire.Name();
  wire.Name();
  wire.Take<char>();
  relation.columns.resize(wire.Take<uint16_t>());
  for (Relation::Column& column : relation.columns) {
    column.identifies = wire.Take<uint8_t>() == 1;
    column.name = wire.Name();
    column.type = wire.Take<Oid>();
    wire.Bytes(4);  // The type's modifier.
  }
  return relation;
}

RowChange TakeChange(net::WireReader& wire, bool is_insert) {
  RowChange change{.table = wire.Take<Oid>(), .is_insert = is_insert, .bytes = wire.rest().size()};
  while (!wire.rest().empty()) {
    std::vector<Cell>& cells = wire.Take<char>() == 'N' ? change.after : change.before;
    cells.resize(wire.Take<uint16_t>());
    for (Cell& cell : cells) {
      cell.kind = static_cast<Cell::Kind>(wire.Take<char>());
      if (cell.kind == Cell::kValue) {
        cell.text = wire.Bytes(wire.Take<uint32_t>());
      } else if (cell.kind != Cell::kNull && cell.kind != Cell::kUnchanged) {
        throw UnknownMessage(cell.kind);
      }
    }
  }
  return change;
}

Truncation TakeTruncation(net::WireReader& wire) {
  const auto count = wire.Take<uint32_t>();
  wire.Take<char>();
  Truncation truncation;
  while (truncation.tables.size() < count) truncation.tables.push_back(wire.Take<Oid>());
  return truncation;
}

}  // namespace

Message ParseMessage(std::string_view bytes) {
  net::WireReader wire(bytes);
  const char frame = wire.Take<char>();
  const auto sent = wire.Take<Lsn>();
  wire.Bytes(8);
  if (frame == 'k') return Keepalive{sent, wire.Take<char>() != 0};
  if (frame != 'w') throw UnknownMessage(frame);
  wire.Bytes(8);
  switch (const char kind = wire.Take<char>()) {
    case 'B': return Begin{wire.Take<Lsn>(), wire.Take<int64_t>(), wire.Take<uint32_t>()};
    case 'C': wire.Bytes(9); return End{wire.Take<Lsn>()};
    case 'R': return TakeRelation(wire);
    case 'I':
    case 'U':
    case 'D': return TakeChange(wire, kind == 'I');
    case 'T': return TakeTruncation(wire);
    case 'O':
    case 'Y': return {};  // The name of an origin, or of a type.
    default: throw UnknownMessage(kind);
  }
}

}  // namespace meltrun::ingest::postgres
