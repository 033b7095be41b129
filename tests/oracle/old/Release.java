import java.util.List;
import java.util.UUID;
import org.apache.paimon.append.AppendOnlyCompactionTask;
import org.apache.paimon.append.AppendOnlyTableCompactionCoordinator;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.operation.AppendOnlyFileStoreWrite;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.RowType;

/** The calls that differ in Paimon 0.8, which judges only the plain layouts. */
final class Release {
    private Release() {}

    static ReadBuilder project(ReadBuilder builder, RowType whole, List<String> columns) {
        return builder.withProjection(columns.stream().mapToInt(whole::getFieldIndex).toArray());
    }

    static boolean hasDynamicBuckets(FileStoreTable table) {
        return table.bucketMode() == BucketMode.DYNAMIC;
    }

    static HashBucketAssigner assigner(FileStoreTable table) {
        return new HashBucketAssigner(
                table.snapshotManager(),
                UUID.randomUUID().toString(),
                table.store().newIndexFileHandler(),
                1,
                1,
                0,
                table.coreOptions().dynamicBucketTargetRowNum());
    }

    static void writeAcrossPartitions(
            FileStoreTable table, BatchTableWrite write, List<InternalRow> rows) {
        throw new UnsupportedOperationException("not a plain layout");
    }

    static FileStoreTable withRealBuckets(FileStoreTable table, List<DataSplit> splits) {
        return table;
    }

    static void joinSmallFiles(FileStoreTable table, List<CommitMessage> messages)
            throws Exception {
        FileStoreTable eager = table.copy(java.util.Map.of("compaction.max.file-num", "2"));
        AppendOnlyFileStoreWrite write = (AppendOnlyFileStoreWrite) eager.store().newWrite("java");
        for (AppendOnlyCompactionTask task :
                new AppendOnlyTableCompactionCoordinator(eager, false).run()) {
            messages.add(task.doCompact(write));
        }
    }
}
