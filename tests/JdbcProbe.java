import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

/** Prints what pgjdbc, with its default settings, finds in the schema shop of the server at a JDBC URL. */
public class JdbcProbe {
  public static void main(String[] arguments) throws SQLException {
    try (Connection connection = DriverManager.getConnection(arguments[0])) {
      browse(connection.getMetaData());
      readAll(connection);
      passParameters(connection);
      stream(connection);
    }
  }

  static void browse(DatabaseMetaData meta) throws SQLException {
    print("schema", meta.getSchemas(null, "shop"), "TABLE_SCHEM");
    print("table", meta.getTables(null, "shop", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE");
    print("column", meta.getColumns(null, "shop", "order\\_lines", "%"), "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME",
        "COLUMN_SIZE", "DECIMAL_DIGITS", "IS_NULLABLE", "ORDINAL_POSITION", "IS_AUTOINCREMENT");
    print("column", meta.getColumns(null, "shop", "edges", "%"), "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME", "COLUMN_SIZE");
    print("key", meta.getPrimaryKeys(null, "shop", "order_lines"), "COLUMN_NAME", "KEY_SEQ", "PK_NAME");
    print("index", meta.getIndexInfo(null, "shop", "order_lines", false, true), "INDEX_NAME", "NON_UNIQUE",
        "COLUMN_NAME", "ORDINAL_POSITION", "ASC_OR_DESC");
    print("best", meta.getBestRowIdentifier(null, "shop", "order_lines", 0, true), "COLUMN_NAME");
    print("imported", meta.getImportedKeys(null, "shop", "order_lines"), "FK_NAME");
    print("exported", meta.getExportedKeys(null, "shop", "order_lines"), "FK_NAME");
    print("function", meta.getFunctions(null, "shop", "%"), "FUNCTION_NAME");
    print("procedure", meta.getProcedures(null, "shop", "%"), "PROCEDURE_NAME");
    print("type", meta.getUDTs(null, "shop", "%", new int[] {Types.DISTINCT}), "TYPE_NAME");
    System.out.println("others " + List.of(meta.getCatalogs().next(), meta.getTypeInfo().next(),
        meta.getTablePrivileges(null, "shop", "edges").next(), meta.getColumnPrivileges(null, "shop", "edges", "%").next(),
        meta.getSQLKeywords().isEmpty(), meta.getMaxTableNameLength(), meta.getDatabaseProductName(),
        meta.getConnection().isValid(5), meta.getDefaultTransactionIsolation() > 0));
  }

  /** From its sixth run on, a statement is prepared on the server and gets binary values. */
  static void readAll(Connection connection) throws SQLException {
    PreparedStatement all = connection.prepareStatement("select * from shop.edges where id >= ? order by id");
    all.setInt(1, 0);
    for (int run = 0; run < 7; run++) {
      ResultSet rows = all.executeQuery();
      ResultSetMetaData columns = rows.getMetaData();
      while (rows.next()) {
        for (int i = 1; i <= columns.getColumnCount(); i++) {
          Object value = rows.getObject(i);
          Object shown = value instanceof java.sql.Array array ? array.getArray() : value;
          System.out.println("value " + Arrays.deepToString(new Object[] {columns.getColumnLabel(i),
              columns.getColumnTypeName(i), columns.getPrecision(i), columns.getScale(i), shown}));
        }
      }
    }
  }

  static void passParameters(Connection connection) throws SQLException {
    Map<String, Object> values = new TreeMap<>(Map.of(
        "b = ?", true, "l = ?", Long.MAX_VALUE, "d = ?", 0.1, "n = ?", new BigDecimal("12.50"), "s = ?", "it's",
        "u = ?", UUID.fromString("ffffffff-ffff-ffff-ffff-ffffffffffff"), "bin = ?", new byte[] {0, -1, 92},
        "id = any(?)", connection.createArrayOf("int4", new Integer[] {1, 3})));
    values.put("day = ?", java.sql.Date.valueOf("2024-02-29"));
    values.put("? = day", LocalDate.of(2024, 2, 29));
    values.put("ts = ?", Timestamp.valueOf("2024-02-29 12:30:00.25"));
    values.put("? = ts", LocalDateTime.of(2024, 2, 29, 12, 30, 0, 250_000_000));
    values.put("tz = ?", OffsetDateTime.parse("2024-07-01T14:00:00+02:00"));
    values.put("? = tz", Timestamp.from(Instant.parse("2024-07-01T12:00:00Z")));
    values.put("t = ?", Time.valueOf("12:30:00"));
    for (var entry : values.entrySet()) {
      var query = connection.prepareStatement("select id from shop.edges where " + entry.getKey() + " order by id");
      query.setObject(1, entry.getValue());
      for (int run = 0; run < 7; run++) print("where " + entry.getKey(), query.executeQuery(), "id");
    }
  }

  static void stream(Connection connection) throws SQLException {
    connection.setAutoCommit(false);
    connection.setReadOnly(true);
    Statement statement = connection.createStatement();
    statement.setFetchSize(1000);
    ResultSet rows = statement.executeQuery("select n from generate_series(1, 100000) n");
    long sum = 0;
    while (rows.next()) sum += rows.getLong(1);
    connection.commit();
    System.out.println("sum " + sum);
  }

  static void print(String label, ResultSet rows, String... columns) throws SQLException {
    while (rows.next()) {
      List<String> values = new ArrayList<>();
      for (String column : columns) values.add(rows.getString(column));
      System.out.println(label + " " + values);
    }
  }
}
