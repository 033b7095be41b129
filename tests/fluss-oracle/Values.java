import java.math.BigDecimal;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.apache.fluss.row.BinaryString;
import org.apache.fluss.row.DataGetters;
import org.apache.fluss.row.Decimal;
import org.apache.fluss.row.GenericArray;
import org.apache.fluss.row.GenericMap;
import org.apache.fluss.row.GenericRow;
import org.apache.fluss.row.InternalArray;
import org.apache.fluss.row.InternalMap;
import org.apache.fluss.row.InternalRow;
import org.apache.fluss.row.TimestampLtz;
import org.apache.fluss.row.TimestampNtz;
import org.apache.fluss.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.fluss.types.DataType;
import org.apache.fluss.types.DataTypeChecks;
import org.apache.fluss.types.RowType;

/**
 * Converts between Fluss's values and the JSON form that tests/support/values.py describes. A
 * nested value is a list: of an ARRAY's elements, a ROW's fields, or a MAP's pairs.
 */
final class Values {
    private static final long NANOS_PER_MILLI = 1_000_000;

    private Values() {}

    static Map<String, Object> toJson(RowType type, InternalRow row) {
        Map<String, Object> values = new LinkedHashMap<>();
        for (int column = 0; column < type.getFieldCount(); column++) {
            String name = type.getFields().get(column).getName();
            values.put(name, toJson(type.getTypeAt(column), row, column));
        }
        return values;
    }

    static GenericRow rowFromJson(RowType type, JsonNode values) {
        return GenericRow.of(
                type.getFields().stream()
                        .map(field -> fromJson(field.getType(), values.get(field.getName())))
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
            case CHAR, STRING -> BinaryString.fromString(text);
            case BINARY, BYTES -> HexFormat.of().parseHex(text);
            case DATE -> (int) LocalDate.parse(text).toEpochDay();
            case TIME_WITHOUT_TIME_ZONE ->
                    (int) (LocalTime.parse(text).toNanoOfDay() / NANOS_PER_MILLI);
            case TIMESTAMP_WITHOUT_TIME_ZONE -> TimestampNtz.fromLocalDateTime(moment(text));
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    TimestampLtz.fromInstant(moment(text).toInstant(ZoneOffset.UTC));
            case ARRAY ->
                    new GenericArray(
                            each(value.size(), n -> fromJson(part(type, 0), value.get(n)))
                                    .toArray());
            case MAP -> {
                Map<Object, Object> entries = new LinkedHashMap<>();
                for (JsonNode pair : value) {
                    entries.put(
                            fromJson(part(type, 0), pair.get(0)),
                            fromJson(part(type, 1), pair.get(1)));
                }
                yield new GenericMap(entries);
            }
            case ROW ->
                    GenericRow.of(
                            each(value.size(), n -> fromJson(part(type, n), value.get(n)))
                                    .toArray());
        };
    }

    static Object toJson(DataType type, DataGetters row, int at) {
        if (row.isNullAt(at)) {
            return null;
        }
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> row.getBoolean(at);
            case TINYINT -> row.getByte(at);
            case SMALLINT -> row.getShort(at);
            case INTEGER -> row.getInt(at);
            case BIGINT -> row.getLong(at);
            case FLOAT -> (double) row.getFloat(at);
            case DOUBLE -> row.getDouble(at);
            case DECIMAL ->
                    row.getDecimal(at, precision(type), DataTypeChecks.getScale(type))
                            .toBigDecimal()
                            .toPlainString();
            case CHAR -> row.getChar(at, DataTypeChecks.getLength(type)).toString();
            case STRING -> row.getString(at).toString();
            case BINARY ->
                    HexFormat.of().formatHex(row.getBinary(at, DataTypeChecks.getLength(type)));
            case BYTES -> HexFormat.of().formatHex(row.getBytes(at));
            case DATE -> LocalDate.ofEpochDay(row.getInt(at)).toString();
            case TIME_WITHOUT_TIME_ZONE ->
                    LocalTime.ofNanoOfDay(row.getInt(at) * NANOS_PER_MILLI).format(clock("", type));
            case TIMESTAMP_WITHOUT_TIME_ZONE ->
                    clock("uuuu-MM-dd ", type)
                            .format(row.getTimestampNtz(at, precision(type)).toLocalDateTime());
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    clock("uuuu-MM-dd ", type)
                                    .withZone(ZoneOffset.UTC)
                                    .format(row.getTimestampLtz(at, precision(type)).toInstant())
                            + "Z";
            case ARRAY -> elements(part(type, 0), row.getArray(at));
            case MAP -> {
                InternalMap map = row.getMap(at);
                List<Object> keys = elements(part(type, 0), map.keyArray());
                List<Object> values = elements(part(type, 1), map.valueArray());
                yield each(map.size(), n -> new Object[] {keys.get(n), values.get(n)});
            }
            case ROW -> {
                int count = type.getChildren().size();
                InternalRow fields = row.getRow(at, count);
                yield each(count, n -> toJson(part(type, n), fields, n));
            }
        };
    }

    static List<String> list(JsonNode array) {
        List<String> items = new ArrayList<>();
        array.forEach(item -> items.add(item.asText()));
        return items;
    }

    static Map<String, String> map(JsonNode object) {
        Map<String, String> entries = new LinkedHashMap<>();
        object.fieldNames().forEachRemaining(key -> entries.put(key, object.get(key).asText()));
        return entries;
    }

    private static List<Object> elements(DataType type, InternalArray array) {
        return each(array.size(), n -> toJson(type, array, n));
    }

    private static List<Object> each(int count, IntFunction<Object> item) {
        return IntStream.range(0, count).mapToObj(item).toList();
    }

    private static DataType part(DataType nested, int index) {
        return nested.getChildren().get(index);
    }

    private static LocalDateTime moment(String text) {
        return LocalDateTime.parse(text.replace(' ', 'T').replace("Z", ""));
    }

    private static DateTimeFormatter clock(String prefix, DataType type) {
        String fraction = precision(type) == 0 ? "" : "." + "S".repeat(precision(type));
        return DateTimeFormatter.ofPattern(prefix + "HH:mm:ss" + fraction);
    }

    private static int precision(DataType type) {
        return DataTypeChecks.getPrecision(type);
    }
}
