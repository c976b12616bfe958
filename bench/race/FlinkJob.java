import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.utils.DataTypeUtils;
import org.apache.flink.util.Collector;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.DistributionMode;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.CatalogLoader;
import org.apache.iceberg.flink.sink.dynamic.DynamicIcebergSink;
import org.apache.iceberg.flink.sink.dynamic.DynamicRecord;
import org.apache.iceberg.flink.sink.dynamic.DynamicRecordGenerator;

/**
 * FlinkJob CATALOG NAME=VALUE,... TABLE STATEMENT...
 *
 * <p>Runs the statements. Unless the last is an INSERT, it then upserts each row of `events` into the table that it
 * names, which is like TABLE, through Iceberg's dynamic sink.
 */
public class FlinkJob {
  record Router(String namespace, Schema schema) implements DynamicRecordGenerator<RowData> {
    @Override
    public void generate(RowData event, Collector<DynamicRecord> out) {
      TableIdentifier table = TableIdentifier.of(namespace, event.getRow(1, 1).getString(0).toString());
      RowData row = event.getRow(0, schema.columns().size());
      DynamicRecord change =
          new DynamicRecord(table, "main", schema, row, PartitionSpec.unpartitioned(), DistributionMode.HASH, 1);
      change.setUpsertMode(true);
      change.setEqualityFields(schema.identifierFieldNames());
      out.collect(change);
    }
  }

  public static void main(String[] arguments) throws Exception {
    StreamExecutionEnvironment job = StreamExecutionEnvironment.getExecutionEnvironment();
    StreamTableEnvironment sql = StreamTableEnvironment.create(job);
    Arrays.stream(arguments).skip(3).forEach(sql::executeSql);
    if (arguments[arguments.length - 1].startsWith("INSERT")) return;

    Map<String, String> properties = new HashMap<>();
    for (String pair : arguments[1].split(",")) properties.put(pair.split("=")[0], pair.split("=", 2)[1]);
    CatalogLoader catalog =
        CatalogLoader.custom(arguments[0], properties, new Configuration(), properties.get("catalog-impl"));
    TableIdentifier model = TableIdentifier.parse(arguments[2]);
    Table events = sql.from("events");
    DataType internal = DataTypeUtils.toInternalDataType(events.getResolvedSchema().toPhysicalRowDataType());
    DataStream<RowData> stream = sql.toDataStream(events, internal);
    DynamicIcebergSink.forInput(stream)
        .generator(new Router(model.namespace().toString(), catalog.loadCatalog().loadTable(model).schema()))
        .catalogLoader(catalog)
        .immediateTableUpdate(true)
        // By default it keeps 100 tables, and may load each again every second.
        .cacheMaxSize(1000)
        .cacheRefreshMs(3_600_000)
        .append();
    job.execute();
  }
}
