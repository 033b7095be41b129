import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.fluss.client.admin.Admin;
import org.apache.fluss.client.table.Table;
import org.apache.fluss.client.table.writer.AppendWriter;
import org.apache.fluss.client.table.writer.UpsertWriter;
import org.apache.fluss.config.cluster.AlterConfig;
import org.apache.fluss.config.cluster.AlterConfigOpType;
import org.apache.fluss.metadata.DatabaseDescriptor;
import org.apache.fluss.metadata.Schema;
import org.apache.fluss.metadata.TableDescriptor;
import org.apache.fluss.metadata.TablePath;
import org.apache.fluss.row.InternalRow;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.fluss.types.DataTypeParser;
import org.apache.fluss.types.RowType;

/** Does to a cluster what its other users might. */
final class Writes {
    private Writes() {}

    /** A null puts a setting back to its default. */
    static void configure(Admin admin, JsonNode settings) throws Exception {
        List<AlterConfig> changes = new ArrayList<>();
        for (String key : Values.map(settings).keySet()) {
            String value = settings.get(key).textValue();
            AlterConfigOpType how =
                    value == null ? AlterConfigOpType.DELETE : AlterConfigOpType.SET;
            changes.add(new AlterConfig(key, value, how));
        }
        admin.alterClusterConfigs(changes).get();
    }

    static void create(Admin admin, TablePath path, JsonNode request) throws Exception {
        Schema.Builder schema = Schema.newBuilder();
        Values.map(request.get("types"))
                .forEach((name, type) -> schema.column(name, DataTypeParser.parse(type)));
        if (!request.get("key").isEmpty()) {
            schema.primaryKey(Values.list(request.get("key")));
        }
        TableDescriptor table =
                TableDescriptor.builder()
                        .schema(schema.build())
                        .partitionedBy(Values.list(request.get("partition")))
                        .distributedBy(request.get("buckets").asInt())
                        .properties(Values.map(request.get("properties")))
                        .build();
        admin.createDatabase(path.getDatabaseName(), DatabaseDescriptor.EMPTY, true).get();
        admin.createTable(path, table, false).get();
    }

    /** Each change is a kind and a row. */
    static void write(Table table, JsonNode changes) throws Exception {
        RowType type = table.getTableInfo().getRowType();
        List<CompletableFuture<?>> answers = new ArrayList<>();
        if (table.getTableInfo().hasPrimaryKey()) {
            UpsertWriter writer = table.newUpsert().createWriter();
            for (JsonNode change : changes) {
                InternalRow row = Values.rowFromJson(type, change.get(1));
                boolean deletes = change.get(0).asText().equals("-D");
                answers.add(deletes ? writer.delete(row) : writer.upsert(row));
            }
        } else {
            AppendWriter writer = table.newAppend().createWriter();
            changes.forEach(c -> answers.add(writer.append(Values.rowFromJson(type, c.get(1)))));
        }
        for (CompletableFuture<?> answer : answers) {
            answer.get();
        }
    }
}
