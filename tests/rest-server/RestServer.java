import java.io.File;
import java.io.IOException;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import okhttp3.mockwebserver.Dispatcher;
import okhttp3.mockwebserver.MockResponse;
import okhttp3.mockwebserver.MockWebServer;
import okhttp3.mockwebserver.RecordedRequest;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.fs.FileIO;
import org.apache.paimon.fs.Path;
import org.apache.paimon.options.Options;
import org.apache.paimon.rest.RESTCatalogServer;
import org.apache.paimon.rest.RESTFileSystemCatalog;
import org.apache.paimon.rest.RESTToken;
import org.apache.paimon.rest.responses.ConfigResponse;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;

/**
 * Serves Paimon's own RESTCatalogServer on the loopback interface. The argument names a JSON file
 * of settings, which tests/support/rest_catalog.py writes, and may replace at any time.
 */
public final class RestServer extends Dispatcher {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final File file;
    private final RESTCatalogServer server;
    private final Dispatcher paimon;
    private JsonNode settings;

    private RestServer(File file) throws Exception {
        this.file = file;
        settings = JSON.readTree(file);
        Verifier verifier = new Verifier(() -> settings);
        ConfigResponse config = new ConfigResponse(texts("defaults"), texts("overrides"));
        String folder = settings.get("folder").asText();
        server = new RESTCatalogServer(folder, verifier, config, settings.get("name").asText());
        if (settings.has("storage")) {
            keepTablesIn(texts("storage"));
        }
        paimon = server.initDispatcher(verifier);
    }

    public static void main(String[] arguments) throws Exception {
        RestServer dispatcher = new RestServer(new File(arguments[0]));
        MockWebServer web = new MockWebServer();
        web.setDispatcher(dispatcher);
        web.start(InetAddress.getByName("127.0.0.1"), dispatcher.settings.get("port").asInt());
        while (true) {
            // It would keep them all.
            web.takeRequest();
        }
    }

    /** One at a time, because Paimon's maps aren't made for threads. */
    @Override
    public synchronized MockResponse dispatch(RecordedRequest request) {
        try {
            settings = JSON.readTree(file);
            server.clearReceivedHeaders();
            // As in v1/PREFIX/databases/DATABASE/tables/TABLE/CALL.
            List<String> path = request.getRequestUrl().pathSegments();
            String call = path.size() > 6 ? path.get(6) : "";
            if (call.equals(settings.path("lacks").textValue())) {
                // Paimon 1.3's server takes a path that it doesn't know for the database's.
                int status = call.equals("tags") ? 200 : 501;
                return new MockResponse().setResponseCode(status).setBody("{}");
            }
            if (call.equals("token") && settings.has("token")) {
                long end = System.currentTimeMillis() + settings.get("tokenMillis").asLong();
                Identifier table = Identifier.create(path.get(3), path.get(5));
                server.setDataToken(table, new RESTToken(texts("token"), end));
            }
            MockResponse response = paimon.dispatch(request);
            if (path.size() == 6 && request.getMethod().equals("GET") && response.getBody() != null) {
                JsonNode table = JSON.readTree(response.getBody().readUtf8());
                if (table.at("/schema/options") instanceof ObjectNode options) {
                    texts("tableOptions").forEach(options::put);
                }
                response.setBody(table.toString());
            }
            if (settings.path("asOss").asBoolean() && response.getBody() != null) {
                response.setBody(response.getBody().readUtf8().replace("s3://", "oss://"));
            }
            return response;
        } catch (IOException | InterruptedException | RuntimeException failure) {
            // Otherwise the client would wait for ever.
            failure.printStackTrace();
            return new MockResponse().setResponseCode(500);
        }
    }

    /** The server's constructor takes only a folder. */
    private void keepTablesIn(Map<String, String> storage) throws Exception {
        CatalogContext context = CatalogContext.create(Options.fromMap(storage));
        Path warehouse = new Path(storage.get("warehouse"));
        Field catalog = RESTCatalogServer.class.getDeclaredField("catalog");
        catalog.setAccessible(true);
        FileIO files = FileIO.get(warehouse, context);
        catalog.set(server, new RESTFileSystemCatalog(files, warehouse, context));
    }

    private Map<String, String> texts(String name) {
        Map<String, String> texts = new HashMap<>();
        JsonNode section = settings.path(name);
        section.fieldNames().forEachRemaining(key -> texts.put(key, section.get(key).asText()));
        return texts;
    }
}
