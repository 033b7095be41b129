import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ForkJoinPool;
import java.util.function.BiConsumer;
import org.apache.paimon.append.AppendCompactCoordinator;
import org.apache.paimon.append.AppendCompactTask;
import org.apache.paimon.crosspartition.GlobalIndexAssigner;
import org.apache.paimon.crosspartition.IndexBootstrap;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.operation.BaseAppendFileStoreWrite;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.RowType;

/** The calls that Paimon 1 and 2 have, and 0.8 doesn't. */
final class Release {
    private Release() {}

    static ReadBuilder project(ReadBuilder builder, RowType whole, List<String> columns) {
        return builder.withReadType(whole.project(columns));
    }

    static boolean hasDynamicBuckets(FileStoreTable table) {
        return table.bucketMode() == BucketMode.HASH_DYNAMIC;
    }

    static HashBucketAssigner assigner(FileStoreTable table) {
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

    static void writeAcrossPartitions(
            FileStoreTable table, BatchTableWrite write, List<InternalRow> rows) throws Exception {
        try (GlobalIndexAssigner assigner = new GlobalIndexAssigner(table)) {
            open(assigner, (row, bucket) -> Writes.unchecked(() -> write.write(row, bucket)));
            new IndexBootstrap(table)
                    .bootstrap(1, 0, key -> Writes.unchecked(() -> assigner.bootstrapKey(key)));
            assigner.endBoostrap(false);
            for (InternalRow row : rows) {
                assigner.processInput(row);
            }
        }
    }

    /** Paimon 2 also takes an executor. */
    private static void open(GlobalIndexAssigner assigner, BiConsumer<InternalRow, Integer> output)
            throws ReflectiveOperationException {
        for (Method method : GlobalIndexAssigner.class.getMethods()) {
            if (method.getName().equals("open")) {
                List<Object> arguments = new ArrayList<>(List.of(0L, Writes.SCRATCH, 1, 0, output));
                if (method.getParameterCount() > arguments.size()) {
                    arguments.add(1, ForkJoinPool.commonPool());
                }
                method.invoke(assigner, arguments.toArray());
            }
        }
    }

    /** A postponed table's real buckets are written as fixed ones. */
    static FileStoreTable withRealBuckets(FileStoreTable table, List<DataSplit> splits) {
        if (table.bucketMode() != BucketMode.POSTPONE_MODE) {
            return table;
        }
        Map<String, String> options = new HashMap<>(table.options());
        options.put("bucket", splits.get(0).totalBuckets().toString());
        return table.copy(table.schema().copy(options));
    }

    static void joinSmallFiles(FileStoreTable table, List<CommitMessage> messages)
            throws Exception {
        FileStoreTable eager = table.copy(Map.of("compaction.min.file-num", "2"));
        BaseAppendFileStoreWrite write = (BaseAppendFileStoreWrite) eager.store().newWrite("java");
        for (AppendCompactTask task : new AppendCompactCoordinator(eager, false).run()) {
            messages.add(task.doCompact(eager, write));
        }
    }
}
