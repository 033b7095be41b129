import java.util.UUID;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.consumer.Consumer;
import org.apache.paimon.consumer.ConsumerManager;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.RowPartitionKeyExtractor;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.types.DataTypeJsonParser;
import org.apache.paimon.types.RowKind;

/** The requests that change a table, as another job would. */
final class Writes {
    private Writes() {}

    private interface Work {
        void run(BatchTableWrite write) throws Exception;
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
        boolean dynamic = table.bucketMode() == BucketMode.HASH_DYNAMIC;
        HashBucketAssigner assigner = dynamic ? assigner(table) : null;
        RowPartitionKeyExtractor keys = new RowPartitionKeyExtractor(table.schema());
        commit(
                table,
                write -> {
                    for (JsonNode change : changes) {
                        GenericRow row = Values.rowFromJson(table.rowType(), change.get(1));
                        row.setRowKind(RowKind.fromShortString(change.get(0).asText()));
                        if (dynamic) {
                            int hash = keys.trimmedPrimaryKey(row).hashCode();
                            write.write(row, assigner.assign(keys.partition(row), hash));
                        } else {
                            write.write(row);
                        }
                    }
                });
    }

    static void compactFully(FileStoreTable table) throws Exception {
        commit(
                table,
                write -> {
                    for (DataSplit split : table.newSnapshotReader().read().dataSplits()) {
                        write.compact(split.partition(), split.bucket(), true);
                    }
                });
    }

    static void setConsumer(FileStoreTable table, String name, long nextSnapshot) {
        new ConsumerManager(table.fileIO(), table.location())
                .resetConsumer(name, new Consumer(nextSnapshot));
    }

    private static HashBucketAssigner assigner(FileStoreTable table) {
        return new HashBucketAssigner(
                table.snapshotManager(),
                UUID.randomUUID().toString(),
                table.store().newIndexFileHandler(),
                1,
                1,
                0,
                table.coreOptions().dynamicBucketTargetRowNum(),
                -1);
    }

    private static void commit(FileStoreTable table, Work work) throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        BatchTableWrite write = builder.newWrite();
        BatchTableCommit commit = builder.newCommit();
        try {
            work.run(write);
            commit.commit(write.prepareCommit());
        } finally {
            write.close();
            commit.close();
        }
    }
}
