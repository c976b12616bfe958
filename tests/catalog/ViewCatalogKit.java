import java.util.Map;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.rest.RESTCatalog;
import org.apache.iceberg.view.ViewCatalogTests;
import org.junit.jupiter.api.AfterEach;

/** Iceberg's own tests of a catalog's views, with the same settings as CatalogKit. */
public class ViewCatalogKit extends ViewCatalogTests<RESTCatalog> {
  // The tests look for these properties on their views.
  private static final RESTCatalog CATALOG = CatalogKit.connect(Map.of(
      "view-default.key1", "catalog-default-key1",
      "view-default.key2", "catalog-default-key2",
      "view-default.key3", "catalog-default-key3",
      "view-override.key3", "catalog-override-key3",
      "view-override.key4", "catalog-override-key4"));

  @AfterEach
  void emptyCatalog() {
    CatalogKit.empty(Namespace.empty());
  }

  @Override
  protected RESTCatalog catalog() {
    return CATALOG;
  }

  @Override
  protected Catalog tableCatalog() {
    return CATALOG;
  }

  @Override
  protected String viewLocation(String... paths) {
    return System.getProperty("kit.warehouse") + "/views" + (paths.length == 0 ? "" : "/" + String.join("/", paths));
  }

  @Override
  protected boolean requiresNamespaceCreate() {
    return true;
  }

  @Override
  protected boolean supportsServerSideRetry() {
    return true;
  }
}
