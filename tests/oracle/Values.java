import java.math.BigDecimal;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.DataGetters;
import org.apache.paimon.data.Decimal;
import org.apache.paimon.data.GenericArray;
import org.apache.paimon.data.GenericMap;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalArray;
import org.apache.paimon.data.InternalMap;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.Timestamp;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.node.TextNode;
import org.apache.paimon.types.ArrayType;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeChecks;
import org.apache.paimon.types.MapType;
import org.apache.paimon.types.RowType;

/** Converts between Paimon's values and the JSON form that tests/support/values.py describes. */
final class Values {
    private static final long NANOS_PER_MILLI = 1_000_000;

    private Values() {}

    static Map<String, Object> toJson(RowType type, InternalRow row) {
        Map<String, Object> values = new LinkedHashMap<>();
        for (int column = 0; column < type.getFieldCount(); column++) {
            values.put(
                    type.getFields().get(column).name(),
                    toJson(type.getTypeAt(column), row, column));
        }
        return values;
    }

    static GenericRow rowFromJson(RowType type, JsonNode values) {
        return GenericRow.of(
                type.getFields().stream()
                        .map(field -> fromJson(field.type(), values.get(field.name())))
                        .toArray());
    }

    static Object fromJson(DataType type, JsonNode value) {
        if (value.isNull()) {
            return null;
        }
        String text = value.asText();
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> value.asBoolean();
            case TINYINT -> (byte) value.asInt();
            case SMALLINT -> (short) value.asInt();
            case INTEGER -> value.asInt();
            case BIGINT -> value.asLong();
            case FLOAT -> (float) value.asDouble();
            case DOUBLE -> value.asDouble();
            case DECIMAL ->
                    Decimal.fromBigDecimal(
                            new BigDecimal(text), precision(type), DataTypeChecks.getScale(type));
            case CHAR, VARCHAR -> BinaryString.fromString(text);
            case BINARY, VARBINARY -> HexFormat.of().parseHex(text);
            case DATE -> (int) LocalDate.parse(text).toEpochDay();
            case TIME_WITHOUT_TIME_ZONE ->
                    (int) (LocalTime.parse(text).toNanoOfDay() / NANOS_PER_MILLI);
            case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    Timestamp.fromLocalDateTime(
                            LocalDateTime.parse(text.replace(' ', 'T').replace("Z", "")));
            case ARRAY -> {
                List<Object> items = new ArrayList<>();
                DataType element = ((ArrayType) type).getElementType();
                value.forEach(item -> items.add(fromJson(element, item)));
                yield new GenericArray(items.toArray());
            }
            case MAP -> {
                MapType map = (MapType) type;
                Map<Object, Object> entries = new LinkedHashMap<>();
                for (Iterator<String> keys = value.fieldNames(); keys.hasNext(); ) {
                    String key = keys.next();
                    entries.put(
                            fromJson(map.getKeyType(), TextNode.valueOf(key)),
                            fromJson(map.getValueType(), value.get(key)));
                }
                yield new GenericMap(entries);
            }
            case ROW -> rowFromJson((RowType) type, value);
            default -> throw new IllegalArgumentException("unsupported type " + type);
        };
    }

    static List<String> list(JsonNode array) {
        List<String> items = new ArrayList<>();
        array.forEach(item -> items.add(item.asText()));
        return items;
    }

    static Map<String, String> map(JsonNode object) {
        Map<String, String> entries = new HashMap<>();
        object.fieldNames().forEachRemaining(key -> entries.put(key, object.get(key).asText()));
        return entries;
    }

    private static Object toJson(DataType type, DataGetters row, int column) {
        if (row.isNullAt(column)) {
            return null;
        }
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> row.getBoolean(column);
            case TINYINT -> row.getByte(column);
            case SMALLINT -> row.getShort(column);
            case INTEGER -> row.getInt(column);
            case BIGINT -> row.getLong(column);
            case FLOAT -> (double) row.getFloat(column);
            case DOUBLE -> row.getDouble(column);
            case DECIMAL ->
                    row.getDecimal(column, precision(type), DataTypeChecks.getScale(type))
                            .toBigDecimal()
                            .toPlainString();
            case CHAR, VARCHAR -> row.getString(column).toString();
            case BINARY, VARBINARY -> HexFormat.of().formatHex(row.getBinary(column));
            case DATE -> LocalDate.ofEpochDay(row.getInt(column)).toString();
            case TIME_WITHOUT_TIME_ZONE ->
                    LocalTime.ofNanoOfDay(row.getInt(column) * NANOS_PER_MILLI)
                            .format(clock("", type));
            case TIMESTAMP_WITHOUT_TIME_ZONE -> timestamp(type, row, column);
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE -> timestamp(type, row, column) + "Z";
            case ARRAY -> toJson(((ArrayType) type).getElementType(), row.getArray(column));
            case MAP -> {
                InternalMap map = row.getMap(column);
                List<Object> keys = toJson(((MapType) type).getKeyType(), map.keyArray());
                List<Object> items = toJson(((MapType) type).getValueType(), map.valueArray());
                Map<String, Object> entries = new LinkedHashMap<>();
                for (int index = 0; index < keys.size(); index++) {
                    entries.put(keys.get(index).toString(), items.get(index));
                }
                yield entries;
            }
            case ROW -> {
                RowType fields = (RowType) type;
                yield toJson(fields, row.getRow(column, fields.getFieldCount()));
            }
            default -> throw new IllegalArgumentException("unsupported type " + type);
        };
    }

    private static List<Object> toJson(DataType element, InternalArray array) {
        List<Object> items = new ArrayList<>();
        for (int index = 0; index < array.size(); index++) {
            items.add(toJson(element, array, index));
        }
        return items;
    }

    private static String timestamp(DataType type, DataGetters row, int column) {
        Timestamp value = row.getTimestamp(column, precision(type));
        return value.toLocalDateTime().format(clock("uuuu-MM-dd ", type));
    }

    private static DateTimeFormatter clock(String prefix, DataType type) {
        String fraction = precision(type) == 0 ? "" : "." + "S".repeat(precision(type));
        return DateTimeFormatter.ofPattern(prefix + "HH:mm:ss" + fraction);
    }

    private static int precision(DataType type) {
        return DataTypeChecks.getPrecision(type);
    }
}
