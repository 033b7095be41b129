import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.fluss.client.Connection;
import org.apache.fluss.client.admin.Admin;
import org.apache.fluss.client.admin.ListOffsetsResult;
import org.apache.fluss.client.admin.OffsetSpec;
import org.apache.fluss.client.lookup.LookupResult;
import org.apache.fluss.client.lookup.Lookuper;
import org.apache.fluss.client.table.Table;
import org.apache.fluss.client.table.scanner.ScanRecord;
import org.apache.fluss.client.table.scanner.batch.BatchScanner;
import org.apache.fluss.client.table.scanner.log.LogScanner;
import org.apache.fluss.client.table.scanner.log.ScanRecords;
import org.apache.fluss.metadata.PartitionInfo;
import org.apache.fluss.metadata.TableBucket;
import org.apache.fluss.metadata.TableInfo;
import org.apache.fluss.metadata.TablePath;
import org.apache.fluss.row.InternalRow;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.fluss.types.DataField;
import org.apache.fluss.types.RowType;
import org.apache.fluss.utils.CloseableIterator;

/** Reads tables in the ways that Fluss's users do. */
final class Reads {
    private static final long PATIENCE_SECONDS = 60;

    private Reads() {}

    static Map<String, Object> describe(Admin admin, TablePath path) throws Exception {
        TableInfo info = admin.getTableInfo(path).get();
        Map<String, String> types = new LinkedHashMap<>();
        for (DataField field : info.getRowType().getFields()) {
            types.put(field.getName(), field.getType().asSerializableString());
        }
        List<PartitionInfo> partitions =
                info.isPartitioned() ? admin.listPartitionInfos(path).get() : List.of();
        return Map.of(
                "types", types,
                "primary_key", info.getPrimaryKeys(),
                "partition_keys", info.getPartitionKeys(),
                "partitions", partitions.stream().map(p -> p.getPartitionName()).sorted().toList(),
                "bucket_keys", info.getBucketKeys(),
                "buckets", info.getNumBuckets(),
                "properties", info.getProperties().toMap());
    }

    static List<Map<String, Object>> scan(Connection connection, TablePath path) throws Exception {
        Table table = connection.getTable(path);
        RowType type = table.getTableInfo().getRowType();
        List<Map<String, Object>> rows = new ArrayList<>();
        forEachRow(connection.getAdmin(), table, row -> rows.add(Values.toJson(type, row)));
        return rows;
    }

    /** Visits a key table's present rows, or a log table's whole log. */
    static void forEachRow(Admin admin, Table table, Consumer<InternalRow> visit) throws Exception {
        // This fails for a bucket without a leader, which a scan would take to be empty.
        Map<TableBucket, Long> ends = logEnds(admin, table.getTableInfo());
        if (!table.getTableInfo().hasPrimaryKey()) {
            readLog(table, ends, visit);
            return;
        }
        for (TableBucket bucket : ends.keySet()) {
            BatchScanner scanner =
                    table.newScan().limit(Integer.MAX_VALUE).createBatchScanner(bucket);
            CloseableIterator<InternalRow> rows;
            while ((rows = scanner.pollBatch(Duration.ofSeconds(PATIENCE_SECONDS))) != null) {
                rows.forEachRemaining(visit);
            }
        }
    }

    /** Gives each key's row, or null. */
    static List<Map<String, Object>> lookUp(Table table, JsonNode keys) throws Exception {
        RowType type = table.getTableInfo().getRowType();
        RowType keyType = type.project(table.getTableInfo().getPrimaryKeys());
        Lookuper lookuper = table.newLookup().createLookuper();
        List<CompletableFuture<LookupResult>> answers = new ArrayList<>();
        keys.forEach(key -> answers.add(lookuper.lookup(Values.rowFromJson(keyType, key))));
        List<Map<String, Object>> rows = new ArrayList<>();
        for (CompletableFuture<LookupResult> answer : answers) {
            InternalRow row = answer.get(PATIENCE_SECONDS, TimeUnit.SECONDS).getSingletonRow();
            rows.add(row == null ? null : Values.toJson(type, row));
        }
        return rows;
    }

    private static Map<TableBucket, Long> logEnds(Admin admin, TableInfo info) throws Exception {
        TablePath path = info.getTablePath();
        List<Integer> buckets = IntStream.range(0, info.getNumBuckets()).boxed().toList();
        OffsetSpec latest = new OffsetSpec.LatestSpec();
        Map<Long, ListOffsetsResult> byPartition = new HashMap<>();
        if (info.isPartitioned()) {
            for (PartitionInfo partition : admin.listPartitionInfos(path).get()) {
                byPartition.put(
                        partition.getPartitionId(),
                        admin.listOffsets(path, partition.getPartitionName(), buckets, latest));
            }
        } else {
            byPartition.put(null, admin.listOffsets(path, buckets, latest));
        }
        Map<TableBucket, Long> ends = new HashMap<>();
        for (Long partition : byPartition.keySet()) {
            for (int bucket : buckets) {
                CompletableFuture<Long> end = byPartition.get(partition).bucketResult(bucket);
                ends.put(
                        new TableBucket(info.getTableId(), partition, bucket),
                        end.get(PATIENCE_SECONDS, TimeUnit.SECONDS));
            }
        }
        return ends;
    }

    private static void readLog(
            Table table, Map<TableBucket, Long> ends, Consumer<InternalRow> visit)
            throws Exception {
        ends.values().removeIf(end -> end == 0);
        LogScanner scanner = table.newScan().createLogScanner();
        try {
            for (TableBucket bucket : ends.keySet()) {
                if (bucket.getPartitionId() == null) {
                    scanner.subscribeFromBeginning(bucket.getBucket());
                } else {
                    scanner.subscribeFromBeginning(bucket.getPartitionId(), bucket.getBucket());
                }
            }
            while (!ends.isEmpty()) {
                ScanRecords records = scanner.poll(Duration.ofSeconds(PATIENCE_SECONDS));
                if (records.isEmpty()) {
                    throw new TimeoutException("the log stops short of " + ends);
                }
                for (TableBucket bucket : records.buckets()) {
                    for (ScanRecord record : records.records(bucket)) {
                        visit.accept(record.getRow());
                        ends.remove(bucket, record.logOffset() + 1);
                    }
                }
            }
        } finally {
            scanner.close();
        }
    }
}
