import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.Timestamp;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.table.sink.StreamWriteBuilder;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.DataTypes;

/**
 * Java Paimon's own writer, on the rows of host/sinks/paimon/examples/writer_bench.rs.
 *
 * <p>"write WAREHOUSE ROWS KEYS SECONDS OPTION=VALUE..." prints its wall and CPU seconds, without
 * the JVM's start. "scan WAREHOUSE..." reads each table once, and prints seconds and a checksum.
 */
public final class PaimonPeer {
    private static final Identifier TABLE = Identifier.create("bench", "items");
    private static final int WRITERS = 2;
    private static final int COUNTERS = 8;
    private static final int ROWS_BETWEEN_LOOKS_AT_THE_CLOCK = 65_536;

    private PaimonPeer() {}

    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("write")) {
            write(arguments);
        } else {
            for (String warehouse : Arrays.copyOfRange(arguments, 1, arguments.length)) {
                scan(warehouse);
            }
        }
        System.exit(0);
    }

    private static void write(String[] arguments) throws Exception {
        FileStoreTable table = create(arguments);
        long rows = Long.parseLong(arguments[2]);
        long keys = Long.parseLong(arguments[3]);
        long interval = Long.parseLong(arguments[4]) * 1_000_000_000;
        StreamWriteBuilder builder = table.newStreamWriteBuilder();
        StreamTableCommit commit = builder.newCommit();
        List<StreamTableWrite> writers = new ArrayList<>();
        for (int index = 0; index < WRITERS; index++) {
            writers.add(builder.newWrite());
            writers.get(index).withIOManager(IOManager.create(arguments[1]));
        }
        ExecutorService threads = Executors.newFixedThreadPool(WRITERS);
        long started = System.nanoTime();
        double cpuBefore = cpuSeconds();
        long last = started;
        for (long written = 0, checkpoint = 0; written < rows; ) {
            long from = written;
            long to = Math.min(rows, from + ROWS_BETWEEN_LOOKS_AT_THE_CLOCK);
            written = to;
            long id = to == rows || System.nanoTime() - last >= interval ? ++checkpoint : 0;
            List<CompletableFuture<List<CommitMessage>>> parts = new ArrayList<>();
            for (int index = 0; index < WRITERS; index++) {
                Share share = new Share(table, writers.get(index), index, keys);
                parts.add(
                        CompletableFuture.supplyAsync(
                                () -> share.write(from, to, id, to == rows), threads));
            }
            List<CommitMessage> messages = new ArrayList<>();
            parts.forEach(part -> messages.addAll(part.join()));
            if (id > 0) {
                commit.commit(id, messages);
                last = System.nanoTime();
            }
        }
        System.out.println((System.nanoTime() - started) / 1e9 + " " + (cpuSeconds() - cpuBefore));
    }

    /** One writer's buckets. It makes only their rows, so it pays for no shuffle. */
    private record Share(FileStoreTable table, StreamTableWrite writer, int index, long keys) {
        List<CommitMessage> write(long from, long to, long checkpoint, boolean isLast) {
            try {
                GenericRow row = new GenericRow(COUNTERS + 3);
                for (long number = from; number < to; number++) {
                    row.setField(0, random(number, 0) % keys);
                    if (writer.getBucket(row) % WRITERS == index) {
                        writer.write(fill(row, number));
                    }
                }
                return checkpoint == 0 ? List.of() : prepare(checkpoint, isLast);
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        }

        /** As Flink's sink does under full-compaction.delta-commits = 1. */
        private List<CommitMessage> prepare(long checkpoint, boolean isLast) throws Exception {
            boolean isFull = table.options().containsKey("full-compaction.delta-commits");
            for (int bucket = index; bucket < table.coreOptions().bucket(); bucket += WRITERS) {
                if (isFull) {
                    writer.compact(BinaryRow.EMPTY_ROW, bucket, true);
                }
            }
            return writer.prepareCommit(isFull || isLast, checkpoint);
        }
    }

    private static GenericRow fill(GenericRow row, long number) {
        ByteBuffer name = ByteBuffer.allocate(96).order(ByteOrder.LITTLE_ENDIAN);
        for (int place = 16; place < 28; place++) {
            name.putLong(random(number, place) & 0x0f0f0f0f0f0f0f0fL | 0x4040404040404040L);
        }
        row.setField(1, BinaryString.fromBytes(name.array(), 0, 64 + (int) (random(number, 1) % 32)));
        for (int place = 2; place < 2 + COUNTERS; place++) {
            row.setField(place, random(number, place) % 1_000_000_000);
        }
        row.setField(2 + COUNTERS, Timestamp.fromEpochMillis(1_700_000_000_000L + number));
        return row;
    }

    private static long random(long row, int place) {
        long mixed = (row * 32 + place + 1) * 0x9e3779b97f4a7c15L;
        mixed = (mixed ^ (mixed >>> 30)) * 0xbf58476d1ce4e5b9L;
        mixed = (mixed ^ (mixed >>> 27)) * 0x94d049bb133111ebL;
        return (mixed ^ (mixed >>> 31)) >>> 1;
    }

    private static FileStoreTable create(String[] arguments) throws Exception {
        Schema.Builder schema =
                Schema.newBuilder()
                        .column("item_id", DataTypes.BIGINT())
                        .column("item_name", DataTypes.STRING());
        for (String action : List.of("click", "like", "cart", "share")) {
            schema.column(action + "_uv", DataTypes.BIGINT());
            schema.column(action + "_pv", DataTypes.BIGINT());
        }
        schema.column("ts", DataTypes.TIMESTAMP(3)).primaryKey("item_id");
        for (String pair : Arrays.copyOfRange(arguments, 5, arguments.length)) {
            schema.option(pair.split("=")[0], pair.split("=")[1]);
        }
        Catalog catalog = catalog(arguments[1]);
        catalog.createDatabase(TABLE.getDatabaseName(), true);
        catalog.createTable(TABLE, schema.build(), false);
        return (FileStoreTable) catalog.getTable(TABLE);
    }

    private static void scan(String warehouse) throws Exception {
        ReadBuilder builder = catalog(warehouse).getTable(TABLE).newReadBuilder();
        long[] checksum = {0};
        long started = System.nanoTime();
        builder.newRead()
                .createReader(builder.newScan().plan())
                .forEachRemaining(
                        row -> {
                            long hash = row.getLong(0) * 31 + row.getString(1).hashCode();
                            for (int column = 2; column < 2 + COUNTERS; column++) {
                                hash = hash * 31 + row.getLong(column);
                            }
                            long millis = row.getTimestamp(2 + COUNTERS, 3).getMillisecond();
                            checksum[0] += hash * millis;
                        });
        System.out.println((System.nanoTime() - started) / 1e9 + " " + checksum[0]);
    }

    private static Catalog catalog(String warehouse) {
        Options options = Options.fromMap(Map.of("warehouse", warehouse));
        return CatalogFactory.createCatalog(CatalogContext.create(options));
    }

    private static double cpuSeconds() {
        return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getProcessCpuTime()
                / 1e9;
    }
}
