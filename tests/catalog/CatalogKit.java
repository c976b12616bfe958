import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.catalog.CatalogTests;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.rest.RESTCatalog;
import org.junit.jupiter.api.AfterEach;

/**
 * Iceberg's own tests of a catalog, which are what its REST compatibility kit runs for tables. The client's settings are
 * the system properties that start with "kit.".
 */
public class CatalogKit extends CatalogTests<RESTCatalog> {
  private static final RESTCatalog CATALOG = connect(Map.of());

  static RESTCatalog connect(Map<String, String> more) {
    var settings = new HashMap<>(more);
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith("kit.")) settings.put(name.substring(4), System.getProperty(name));
    }
    // The tests look for these on their tables.
    for (String key : new String[] {"default-key1", "default-key2"}) settings.put("table-default." + key, "catalog-" + key);
    settings.put("table-default.override-key3", "catalog-default-key3");
    for (String key : new String[] {"override-key3", "override-key4"}) settings.put("table-override." + key, "catalog-" + key);
    var catalog = new RESTCatalog();
    catalog.initialize("kit", settings);
    return catalog;
  }

  static void empty(Namespace parent) {
    for (Namespace space : CATALOG.listNamespaces(parent)) {
      empty(space);
      CATALOG.listTables(space).forEach(table -> CATALOG.dropTable(table, false));
      CATALOG.listViews(space).forEach(CATALOG::dropView);
      CATALOG.dropNamespace(space);
    }
  }

  @AfterEach
  void emptyCatalog() {
    empty(Namespace.empty());
  }

  /** Left out: it moves a table's file on the local disk, and this warehouse is on S3. */
  @Override
  public void testLoadTableWithMissingMetadataFile(Path folder) {}

  @Override
  protected RESTCatalog catalog() {
    return CATALOG;
  }

  @Override
  protected RESTCatalog initCatalog(String name, Map<String, String> more) {
    return connect(more);
  }

  @Override
  protected String baseTableLocation(TableIdentifier table) {
    return System.getProperty("kit.warehouse") + "/" + table.namespace() + "/" + table.name();
  }

  @Override
  protected boolean requiresNamespaceCreate() {
    return true;
  }

  @Override
  protected boolean supportsNestedNamespaces() {
    return true;
  }

  @Override
  protected boolean supportsServerSideRetry() {
    return true;
  }

  @Override
  protected boolean supportsVariant() {
    return true;
  }

  @Override
  protected boolean supportsNamesWithDot() {
    return false;
  }

  @Override
  protected boolean supportsNamesWithSlashes() {
    return false;
  }
}
