import java.net.InetSocketAddress;
import java.util.HashMap;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/** Serves Iceberg's own REST catalog. The arguments are a port, then the JdbcCatalog's properties as NAME=VALUE. */
public class ReferenceCatalog {
  public static void main(String[] arguments) throws Exception {
    var properties = new HashMap<String, String>();
    for (int i = 1; i < arguments.length; i++) {
      var pair = arguments[i].split("=", 2);
      properties.put(pair[0], pair[1]);
    }
    var catalog = new JdbcCatalog();
    catalog.initialize("reference", properties);

    var context = new ServletContextHandler();
    context.addServlet(new RESTCatalogServlet(new RESTCatalogAdapter(catalog)), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    server.setHandler(context);

    // Jetty would refuse %1F, which separates the levels of a namespace, and %2F in a name.
    var http = server.getConnectors()[0].getConnectionFactory(HttpConnectionFactory.class);
    http.getHttpConfiguration().setUriCompliance(UriCompliance.UNSAFE);
    context.getServletHandler().setDecodeAmbiguousURIs(true);
    server.start();
  }
}
