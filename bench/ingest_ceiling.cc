// ingest_ceiling EVENTS: the CPU time of the three steps that any upserting writer needs, each alone, on one thread,
// with the benchmark's columns hard-coded and no I/O. Nothing that does the whole job can be much faster.
#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <simdjson.h>

#include "base/error.h"
#include "base/machine.h"
#include "decode/members.h"
#include "parquet/writer.h"

namespace meltrun {
namespace {

constexpr int64_t kBatchRows = 100'000;

SchemaPtr Columns() {
  return arrow::schema({{"id", arrow::int64()},
                        {"customer_id", arrow::int64()},
                        {"status", arrow::utf8()},
                        {"country", arrow::utf8()},
                        {"quantity", arrow::int64()},
                        {"price", arrow::float64()},
                        {"is_gift", arrow::boolean()},
                        {"note", arrow::utf8()},
                        {"created_at", arrow::int64()},
                        {"updated_at", arrow::int64()}});
}

void AppendValue(simdjson::ondemand::value& value, arrow::Type::type type, arrow::ArrayBuilder& builder) {
  switch (type) {
    case arrow::Type::INT64: return Check(As<arrow::Int64Builder>(builder).Append(value.get_int64()));
    case arrow::Type::DOUBLE: return Check(As<arrow::DoubleBuilder>(builder).Append(value.get_double()));
    case arrow::Type::BOOL: return Check(As<arrow::BooleanBuilder>(builder).Append(value.get_bool().value()));
    default: return Check(As<arrow::StringBuilder>(builder).Append(value.get_string().value()));
  }
}

std::vector<BatchPtr> Parse(std::string_view text) {
  const SchemaPtr schema = Columns();
  const auto builder = MakeBatchBuilder(schema);
  std::vector<arrow::Type::type> types;
  for (const FieldPtr& field : schema->fields()) types.push_back(field->type()->id());
  simdjson::ondemand::parser parser;
  std::vector<BatchPtr> batches;
  while (!text.empty()) {
    const size_t length = text.find('\n');
    simdjson::ondemand::document event = parser.iterate(text.begin(), length, length + simdjson::SIMDJSON_PADDING);
    if (simdjson::ondemand::value row = event["after"]; !row.is_null()) {
      Check(As<arrow::StructBuilder>(*builder).Append());
      int column = 0;
      ingest::Members(row.get_object()).ForEach([&](std::string_view, simdjson::ondemand::value& value) {
        AppendValue(value, types[column], *builder->child(column));
        ++column;
      });
    }
    text.remove_prefix(length + 1);
    if (builder->length() == kBatchRows || text.empty()) batches.push_back(FinishBatch(schema, *builder));
  }
  return batches;
}

void Hash(const std::vector<BatchPtr>& batches) {
  absl::flat_hash_map<int64_t, int64_t> position_of_key;
  int64_t position = 0;
  for (const BatchPtr& batch : batches) {
    const auto& keys = As<arrow::Int64Array>(*batch->column(0));
    for (int64_t row = 0; row < keys.length(); ++row) position_of_key[keys.Value(row)] = position++;
  }
  Invariant(!position_of_key.empty());
}

void Write(const std::vector<BatchPtr>& batches) {
  for (const BatchPtr& batch : batches) {
    parquet::Writer writer(Columns(), {.delta_encoding = true}, [](std::string_view) {});
    writer.Write(batch);
    writer.Close();
  }
}

double Timed(const std::function<void()>& step) {
  const double start = CpuSeconds();
  step();
  return CpuSeconds() - start;
}

void Measure(const std::string& path) {
  const simdjson::padded_string text = simdjson::padded_string::load(path);
  std::vector<BatchPtr> batches;
  const double parse = Timed([&] { batches = Parse(text); });
  const double hash = Timed([&] { Hash(batches); });
  const double write = Timed([&] { Write(batches); });
  fmt::println(R"({{"parse": {}, "hash": {}, "write": {}}})", parse, hash, write);
}

}  // namespace
}  // namespace meltrun

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): terminating shows the message.
  meltrun::Invariant(argc == 2);
  meltrun::Measure(argv[1]);
}
