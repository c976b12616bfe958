import static scala.jdk.javaapi.CollectionConverters.asJava;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.*;
import java.util.*;
import org.apache.iceberg.*;
import org.apache.iceberg.data.*;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.types.*;
import org.apache.iceberg.util.ContentFileUtil;
import org.apache.spark.sql.Row;

/** What histories.py needs of Iceberg's library and cannot do through Py4J, which converts values. */
public class Deletes {
  /** Deletes by the keys of these rows. An upsert adds the rows again in the same commit. */
  public void byEquality(Table table, int specId, List<String> keys, List<Row> rows, boolean upsert)
      throws IOException {
    var spec = table.specs().get(specId);
    var struct = table.schema().asStruct();
    var partitions = new LinkedHashMap<PartitionKey, List<Row>>();
    for (var row : rows) {
      var partition = new PartitionKey(spec, table.schema());
      partition.partition(new InternalRecordWrapper(struct).wrap(record(row, struct)));
      partitions.computeIfAbsent(partition, unused -> new ArrayList<>()).add(row);
    }

    var keySchema = table.schema().select(keys);
    var keyIds = keys.stream().mapToInt(key -> keySchema.findField(key).fieldId()).toArray();
    var writers =
        new GenericFileWriterFactory.Builder(table).equalityFieldIds(keyIds).equalityDeleteRowSchema(keySchema).build();
    var dataFiles = files(table, TableProperties.DEFAULT_FILE_FORMAT);
    var deleteFiles = files(table, TableProperties.DELETE_DEFAULT_FILE_FORMAT);
    var commit = table.newRowDelta();
    for (var entry : partitions.entrySet()) {
      var partition = spec.fields().isEmpty() ? null : entry.getKey();
      var deletes = writers.newEqualityDeleteWriter(deleteFiles.newOutputFile(), spec, partition);
      try (deletes) {
        entry.getValue().forEach(row -> deletes.write(record(row, keySchema.asStruct())));
      }
      commit.addDeletes(deletes.toDeleteFile());
      if (!upsert) continue;

      var data = writers.newDataWriter(dataFiles.newOutputFile(), spec, partition);
      try (data) {
        entry.getValue().forEach(row -> data.write(record(row, struct)));
      }
      commit.addRows(data.toDataFile());
      if (TableUtil.formatVersion(table) == 2 && entry.getValue().size() > 1) {
        // Unlike equality deletes, these reach the rows of their own commit.
        var positions = writers.newPositionDeleteWriter(deleteFiles.newOutputFile(), spec, partition);
        try (positions) {
          positions.write(PositionDelete.<Record>create().set(data.toDataFile().location(), 0));
        }
        commit.addDeletes(positions.toDeleteFile());
      }
    }
    commit.commit();
  }

  /** The format and scope of each delete file that applies to a data file of the branch or tag. */
  public Set<String> kinds(Table table, String ref) throws IOException {
    var kinds = new HashSet<String>();
    try (var tasks = table.newScan().useRef(ref).planFiles()) {
      for (var task : tasks) {
        for (var file : task.deletes()) {
          var global = file.content() == FileContent.EQUALITY_DELETES && file.specId() == 0;
          var scope = global ? "table" : ContentFileUtil.isFileScoped(file) ? "file" : "partition";
          kinds.addAll(List.of(file.content() + " in " + file.format(), file.content() + " for a " + scope));
        }
      }
    }
    return kinds;
  }

  private static OutputFileFactory files(Table table, String formatProperty) {
    var format = FileFormat.fromString(table.properties().get(formatProperty));
    return OutputFileFactory.builderFor(table, 0, 0).format(format).build();
  }

  private static Record record(Row row, Types.StructType type) {
    var record = GenericRecord.create(type);
    type.fields().forEach(field -> record.setField(field.name(), generic(row.getAs(field.name()), field.type())));
    return record;
  }

  private static Object generic(Object value, Type type) {
    return switch (value) {
      case null -> null;
      case Row row -> record(row, type.asStructType());
      case scala.collection.Seq<?> items ->
          asJava(items).stream().map(item -> generic(item, type.asListType().elementType())).toList();
      case scala.collection.Map<?, ?> entries -> {
        var map = new LinkedHashMap<Object, Object>();
        asJava(entries).forEach((key, item) -> map.put(key, generic(item, type.asMapType().valueType())));
        yield map;
      }
      case Instant instant -> instant.atOffset(ZoneOffset.UTC);
      case String text when type instanceof Types.UUIDType -> UUID.fromString(text);
      case byte[] bytes when type instanceof Types.BinaryType -> ByteBuffer.wrap(bytes);
      default -> value;
    };
  }
}
