import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.consumer.Consumer;
import org.apache.paimon.consumer.ConsumerManager;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.RowPartitionKeyExtractor;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.types.DataTypeJsonParser;
import org.apache.paimon.types.RowKind;

/** The requests that change a table, as another job would. */
final class Writes {
    static final IOManager SCRATCH = IOManager.create(System.getProperty("java.io.tmpdir"));

    private Writes() {}

    interface Action {
        void run() throws Exception;
    }

    private interface Work {
        void run(BatchTableWrite write, List<CommitMessage> messages) throws Exception;
    }

    static void create(Catalog catalog, Identifier name, JsonNode request) throws Exception {
        Schema.Builder schema = Schema.newBuilder();
        for (JsonNode column : request.get("columns")) {
            schema.column(column.get(0).asText(), DataTypeJsonParser.parseDataType(column.get(1)));
        }
        schema.primaryKey(Values.list(request.get("key")))
                .partitionKeys(Values.list(request.get("partition")))
                .options(Values.map(request.get("options")));
        catalog.createDatabase(name.getDatabaseName(), true);
        catalog.createTable(name, schema.build(), false);
    }

    /** Commits each [kind, row] of {@code changes} in one snapshot. */
    static void write(FileStoreTable table, JsonNode changes) throws Exception {
        List<InternalRow> rows = new ArrayList<>();
        for (JsonNode change : changes) {
            GenericRow row = Values.rowFromJson(table.rowType(), change.get(1));
            row.setRowKind(RowKind.fromShortString(change.get(0).asText()));
            rows.add(row);
        }
        commit(table, (write, messages) -> write(table, write, rows));
    }

    private static void write(FileStoreTable table, BatchTableWrite write, List<InternalRow> rows)
            throws Exception {
        if (table.schema().crossPartitionUpdate() && table.coreOptions().bucket() == -1) {
            Release.writeAcrossPartitions(table, write, rows);
        } else if (Release.hasDynamicBuckets(table)) {
            HashBucketAssigner assigner = Release.assigner(table);
            RowPartitionKeyExtractor keys = new RowPartitionKeyExtractor(table.schema());
            for (InternalRow row : rows) {
                int hash = keys.trimmedPrimaryKey(row).hashCode();
                write.write(row, assigner.assign(keys.partition(row), hash));
            }
        } else {
            for (InternalRow row : rows) {
                write.write(row);
            }
        }
    }

    static void compactFully(FileStoreTable table) throws Exception {
        if (table.primaryKeys().isEmpty() && table.coreOptions().bucket() == -1) {
            commit(table, (write, messages) -> Release.joinSmallFiles(table, messages));
            return;
        }
        List<DataSplit> splits = new ArrayList<>(table.newSnapshotReader().read().dataSplits());
        splits.removeIf(split -> split.bucket() < 0);
        Set<List<Object>> buckets = new HashSet<>();
        splits.removeIf(split -> !buckets.add(List.of(split.partition(), split.bucket())));
        commit(
                Release.withRealBuckets(table, splits),
                (write, messages) -> {
                    for (DataSplit split : splits) {
                        write.compact(split.partition(), split.bucket(), true);
                    }
                });
    }

    static void unchecked(Action action) {
        try {
            action.run();
        } catch (Exception failure) {
            throw new IllegalStateException(failure);
        }
    }

    static void setConsumer(FileStoreTable table, String name, long nextSnapshot) {
        new ConsumerManager(table.fileIO(), table.location())
                .resetConsumer(name, new Consumer(nextSnapshot));
    }

    private static void commit(FileStoreTable table, Work work) throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        BatchTableWrite write = builder.newWrite();
        BatchTableCommit commit = builder.newCommit();
        try {
            write.withIOManager(SCRATCH);
            List<CommitMessage> messages = new ArrayList<>();
            work.run(write, messages);
            messages.addAll(write.prepareCommit());
            commit.commit(messages);
        } finally {
            write.close();
            commit.close();
        }
    }
}
