import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import org.apache.paimon.CoreOptions;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.options.ConfigOption;
import org.apache.paimon.options.Options;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.paimon.table.FileStoreTable;

/**
 * Java Paimon as the judge of our tables. Answers each line of JSON on standard input with one
 * line, holding "result" or "error". It stays alive because a JVM takes seconds to warm up.
 *
 * <p>A request's "catalog" holds the options of the catalog that has its "database" and "table".
 */
public class Oracle {
    private final Map<Map<String, String>, Catalog> catalogs = new HashMap<>();

    Oracle() {}

    public static void main(String[] arguments) throws Exception {
        new Oracle().serve();
    }

    void serve() throws Exception {
        PrintStream replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        // A library that prints must not corrupt the replies.
        System.setOut(System.err);
        BufferedReader requests =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        ObjectMapper json = new ObjectMapper();
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            Map<String, Object> reply;
            try {
                reply = Collections.singletonMap("result", answer(json.readTree(line)));
            } catch (Exception | AssertionError | LinkageError failure) {
                StringWriter trace = new StringWriter();
                failure.printStackTrace(new PrintWriter(trace));
                reply = Map.of("error", trace.toString());
            }
            replies.println(json.writeValueAsString(reply));
        }
        System.exit(0);
    }

    private Object answer(JsonNode request) throws Exception {
        if (request.get("action").asText().equals("options")) {
            return tableOptions();
        }
        Catalog catalog =
                catalogs.computeIfAbsent(Values.map(request.get("catalog")), Oracle::openCatalog);
        Identifier name =
                Identifier.create(request.get("database").asText(), request.get("table").asText());
        return answer(catalog, name, request);
    }

    Object answer(Catalog catalog, Identifier name, JsonNode request) throws Exception {
        String action = request.get("action").asText();
        if (action.equals("create")) {
            Writes.create(catalog, name, request);
            return null;
        }
        FileStoreTable table =
                ((FileStoreTable) catalog.getTable(name)).copy(Values.map(request.path("options")));
        switch (action) {
            case "scan":
                return Reads.scan(table, request.get("queries"));
            case "trace":
                return Reads.trace(table, request.get("queries"));
            case "changelog":
                return Reads.changelog(table);
            case "lookup":
                return Reads.lookup(table, request.get("rows"));
            case "files":
                return Reads.files(table);
            case "write":
                Writes.write(table, request.get("changes"));
                return null;
            case "compact":
                Writes.compactFully(table);
                return null;
            case "tag":
                table.createTag(request.get("name").asText(), request.get("snapshot").asLong());
                return null;
            case "consumer":
                Writes.setConsumer(
                        table, request.get("name").asText(), request.get("snapshot").asLong());
                return null;
            default:
                throw new IllegalArgumentException("unknown action " + action);
        }
    }

    /** Returns each spelling of each table option, with its default if it has one. */
    private static Map<String, String> tableOptions() throws IllegalAccessException {
        Map<String, String> defaults = new HashMap<>();
        for (Field field : CoreOptions.class.getFields()) {
            if (field.get(null) instanceof ConfigOption<?> option) {
                String value = Objects.toString(option.defaultValue(), null);
                defaults.put(option.key(), value);
                option.fallbackKeys().forEach(old -> defaults.putIfAbsent(old.getKey(), value));
            }
        }
        return defaults;
    }

    private static Catalog openCatalog(Map<String, String> given) {
        Map<String, String> options = new HashMap<>(given);
        // Tables change behind our back, so nothing may be cached.
        options.put("cache-enabled", "false");
        return CatalogFactory.createCatalog(CatalogContext.create(Options.fromMap(options)));
    }
}
