import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.fluss.client.Connection;
import org.apache.fluss.client.ConnectionFactory;
import org.apache.fluss.client.table.Table;
import org.apache.fluss.client.table.writer.UpsertWriter;
import org.apache.fluss.config.Configuration;
import org.apache.fluss.metadata.TablePath;
import org.apache.fluss.row.GenericRow;
import org.apache.fluss.row.InternalRow;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.node.TextNode;
import org.apache.fluss.types.RowType;

/**
 * Fluss's Java client, with its default settings. Rows are tab-separated, as MySQL prints them.
 *
 * <p>{@code FlussPeer BOOTSTRAP DATABASE TABLE} prints the table. With a fourth argument, a file of
 * rows, it writes those for each line of standard input, and prints the wall and CPU seconds taken.
 */
public final class FlussPeer {
    private static final String NULL = "NULL";

    private FlussPeer() {}

    public static void main(String[] arguments) throws Exception {
        Configuration options = Configuration.fromMap(Map.of("bootstrap.servers", arguments[0]));
        TablePath path = TablePath.of(arguments[1], arguments[2]);
        if (arguments.length == 3) {
            print(ConnectionFactory.createConnection(options), path);
            System.exit(0);
        }
        BufferedReader requests =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        List<InternalRow> rows = null;
        while (requests.readLine() != null) {
            // The table is made anew between rounds, and a connection would remember the old one.
            Connection connection = ConnectionFactory.createConnection(options);
            Table table = connection.getTable(path);
            if (rows == null) {
                rows = read(Path.of(arguments[3]), table.getTableInfo().getRowType());
            }
            write(table.newUpsert().createWriter(), rows);
            connection.close();
        }
        System.exit(0);
    }

    private static void write(UpsertWriter writer, List<InternalRow> rows) {
        OperatingSystemMXBean system =
                ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        // So that the writing doesn't pay for moving the rows that it's given.
        System.gc();
        long started = System.nanoTime();
        long cpuBefore = system.getProcessCpuTime();
        rows.forEach(writer::upsert);
        writer.flush();
        double cpuSeconds = (system.getProcessCpuTime() - cpuBefore) / 1e9;
        System.out.println((System.nanoTime() - started) / 1e9 + " " + cpuSeconds);
    }

    private static List<InternalRow> read(Path file, RowType type) throws Exception {
        try (Stream<String> lines = Files.lines(file)) {
            return lines.map(line -> parse(line.split("\t"), type)).toList();
        }
    }

    private static InternalRow parse(String[] texts, RowType type) {
        GenericRow row = new GenericRow(texts.length);
        for (int column = 0; column < texts.length; column++) {
            if (!texts[column].equals(NULL)) {
                TextNode text = new TextNode(texts[column]);
                row.setField(column, Values.fromJson(type.getTypeAt(column), text));
            }
        }
        return row;
    }

    private static void print(Connection connection, TablePath path) throws Exception {
        Table table = connection.getTable(path);
        RowType type = table.getTableInfo().getRowType();
        PrintWriter output = new PrintWriter(System.out, false, StandardCharsets.UTF_8);
        Reads.forEachRow(connection.getAdmin(), table, row -> output.println(line(type, row)));
        output.flush();
    }

    private static String line(RowType type, InternalRow row) {
        return Values.toJson(type, row).values().stream()
                .map(value -> Objects.toString(value, NULL))
                .collect(Collectors.joining("\t"));
    }
}
