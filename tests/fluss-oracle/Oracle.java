import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.fluss.client.Connection;
import org.apache.fluss.client.ConnectionFactory;
import org.apache.fluss.client.admin.Admin;
import org.apache.fluss.config.Configuration;
import org.apache.fluss.metadata.TablePath;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/**
 * Fluss's Java client as the judge of our tables. Answers each line of JSON on standard input with
 * one line, holding "result" or "error". It stays alive because a JVM takes seconds to warm up.
 */
public final class Oracle {
    private Oracle() {}

    public static void main(String[] arguments) throws Exception {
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

    /** A connection caches tables and leaders, which change behind our back, so it's used once. */
    private static Object answer(JsonNode request) throws Exception {
        Map<String, String> options = Values.map(request.get("client"));
        options.put("netty.client.num-network-threads", "1");
        options.put("client.lookup.batch-timeout", "5ms");
        options.put("client.lookup.max-retries", "20");
        Connection connection = ConnectionFactory.createConnection(Configuration.fromMap(options));
        try {
            return answer(connection, request);
        } finally {
            // Closing waits for Netty to fall quiet.
            new Thread(() -> close(connection)).start();
        }
    }

    private static Object answer(Connection connection, JsonNode request) throws Exception {
        Admin admin = connection.getAdmin();
        String database = request.path("database").asText();
        TablePath path = TablePath.of(database, request.path("table").asText());
        String action = request.get("action").asText();
        switch (action) {
            case "configure":
                Writes.configure(admin, request.get("settings"));
                return null;
            case "tables":
                return admin.databaseExists(database).get()
                        ? admin.listTables(database).get()
                        : null;
            case "drop-database":
                admin.dropDatabase(database, true, true).get();
                return null;
            case "create":
                Writes.create(admin, path, request);
                return null;
            case "write":
                Writes.write(connection.getTable(path), request.get("changes"));
                return null;
            case "describe":
                return admin.tableExists(path).get() ? Reads.describe(admin, path) : null;
            case "scan":
                return admin.tableExists(path).get() ? Reads.scan(connection, path) : List.of();
            case "lookup":
                return Reads.lookUp(connection.getTable(path), request.get("keys"));
            default:
                throw new IllegalArgumentException("unknown action " + action);
        }
    }

    private static void close(Connection connection) {
        try {
            connection.close();
        } catch (Exception failure) {
            failure.printStackTrace();
        }
    }
}
