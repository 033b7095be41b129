import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.SeekableInputStream;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.query.LocalTableQuery;
import org.apache.paimon.table.sink.RowKeyExtractor;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.table.source.StreamTableScan;
import org.apache.paimon.types.RowType;

/** The requests that leave a table as it is. */
final class Reads {
    private Reads() {}

    /**
     * Returns a list of rows for each query. Its "where" lists [column, operator, value] that must
     * all hold. They are pushed down, so a wrong bucket or statistic loses rows. Its "columns", if
     * given, must include the filtered ones.
     */
    static List<List<Object>> scan(FileStoreTable table, Iterable<JsonNode> queries)
            throws IOException {
        List<List<Object>> results = new ArrayList<>();
        for (JsonNode query : queries) {
            RowType whole = table.rowType();
            List<String> columns =
                    query.has("columns")
                            ? Values.list(query.get("columns"))
                            : whole.getFieldNames();
            RowType type = whole.project(columns);
            ReadBuilder filtered =
                    table.newReadBuilder().withFilter(predicates(whole, query.path("where")));
            ReadBuilder builder = Release.project(filtered, whole, columns);
            List<Predicate> conditions = predicates(type, query.path("where"));
            List<Object> rows = new ArrayList<>();
            read(
                    builder,
                    builder.newScan().plan().splits(),
                    row -> {
                        if (conditions.stream().allMatch(condition -> condition.test(row))) {
                            rows.add(Values.toJson(type, row));
                        }
                    });
            results.add(rows);
        }
        return results;
    }

    /** Scans a local table, and returns each query's "rows" and the files that it "opened". */
    static List<Object> trace(FileStoreTable table, JsonNode queries) throws IOException {
        Set<String> opened = ConcurrentHashMap.newKeySet();
        LocalFileIO recording =
                new LocalFileIO() {
                    @Override
                    public SeekableInputStream newInputStream(Path path) throws IOException {
                        opened.add(path.getName());
                        return super.newInputStream(path);
                    }
                };
        FileStoreTable watched =
                FileStoreTableFactory.create(recording, table.location(), table.schema());
        List<Object> results = new ArrayList<>();
        for (JsonNode query : queries) {
            opened.clear();
            List<Object> rows = scan(watched, List.of(query)).get(0);
            results.add(Map.of("rows", rows, "opened", List.copyOf(opened)));
        }
        return results;
    }

    /** Returns each [kind, row] that a streaming job sees when it starts at snapshot 1. */
    static List<Object> changelog(FileStoreTable table) throws IOException {
        RowType type = table.rowType();
        long latest = table.snapshotManager().latestSnapshotId();
        ReadBuilder builder = table.copy(Map.of("scan.snapshot-id", "1")).newReadBuilder();
        StreamTableScan scan = builder.newStreamScan();
        List<Object> changes = new ArrayList<>();
        do {
            read(
                    builder,
                    scan.plan().splits(),
                    row ->
                            changes.add(
                                    List.of(
                                            row.getRowKind().shortString(),
                                            Values.toJson(type, row))));
        } while (scan.checkpoint() <= latest);
        return changes;
    }

    /** Returns the row of each key, or null, as a lookup join finds it in a fixed bucket. */
    static List<Object> lookup(FileStoreTable table, JsonNode rows) throws Exception {
        LocalTableQuery query = table.newLocalTableQuery().withIOManager(Writes.SCRATCH);
        List<DataSplit> splits = table.newSnapshotReader().read().dataSplits();
        for (DataSplit split : splits) {
            query.refreshFiles(split.partition(), split.bucket(), List.of(), split.dataFiles());
        }
        RowKeyExtractor keys = table.createRowKeyExtractor();
        List<Object> found = new ArrayList<>();
        for (JsonNode row : rows) {
            keys.setRecord(Values.rowFromJson(table.rowType(), row));
            InternalRow value =
                    query.lookup(keys.partition(), keys.bucket(), keys.trimmedPrimaryKey());
            found.add(value == null ? null : Values.toJson(table.rowType(), value));
        }
        query.close();
        return found;
    }

    /** Describes the data files that the manifests list as live. */
    static List<Object> files(FileStoreTable table) {
        List<Object> files = new ArrayList<>();
        for (Split planned : table.newScan().plan().splits()) {
            DataSplit split = (DataSplit) planned;
            for (DataFileMeta file : split.dataFiles()) {
                files.add(
                        Map.of(
                                "path", split.bucketPath() + "/" + file.fileName(),
                                "bucket", split.bucket(),
                                "level", file.level(),
                                "rows", file.rowCount(),
                                "size", file.fileSize()));
            }
        }
        return files;
    }

    private static void read(ReadBuilder builder, List<Split> splits, Consumer<InternalRow> action)
            throws IOException {
        builder.newRead().createReader(splits).forEachRemaining(action);
    }

    private static List<Predicate> predicates(RowType type, JsonNode conditions) {
        List<Predicate> predicates = new ArrayList<>();
        conditions.forEach(condition -> predicates.add(predicate(type, condition)));
        return predicates;
    }

    private static Predicate predicate(RowType type, JsonNode condition) {
        PredicateBuilder builder = new PredicateBuilder(type);
        int column = type.getFieldNames().indexOf(condition.get(0).asText());
        Object value = Values.fromJson(type.getTypeAt(column), condition.get(2));
        return switch (condition.get(1).asText()) {
            case "=" -> value == null ? builder.isNull(column) : builder.equal(column, value);
            case ">=" -> builder.greaterOrEqual(column, value);
            case "<=" -> builder.lessOrEqual(column, value);
            default -> throw new IllegalArgumentException("unknown operator in " + condition);
        };
    }
}
