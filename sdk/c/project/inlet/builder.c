// Filling a column a value at a time, and refusing the values that it would change.
#include "internal.h"

#include <math.h>
#include <string.h>

static void reserve_rows(inlet_builder *builder, uint32_t capacity) {
    inlet_vector *vector = &builder->vector;
    vector->validity =
        inlet_grow(vector->validity, inlet_bitmap_size(vector->rows), inlet_bitmap_size(capacity));
    if (inlet_has_offsets(vector->kind)) {
        vector->offsets = inlet_grow(vector->offsets, (vector->rows + 1) * sizeof(int32_t),
                                     (capacity + 1) * sizeof(int32_t));
        vector->offsets[0] = 0;
    } else {
        vector->bytes = inlet_grow(vector->bytes, inlet_values_size(vector->kind, vector->rows),
                                   inlet_values_size(vector->kind, capacity));
    }
    builder->row_capacity = capacity;
}

inlet_builder *inlet_new_builder(const inlet_column *column, uint32_t expected_rows) {
    inlet_builder *builder = inlet_alloc(sizeof *builder);
    *builder = (inlet_builder){
        .vector = {.kind = column->type.kind, .scale = column->type.scale, .bytes = inlet_alloc(0)},
        .column = column,
    };
    // The spare row is for a value that's set after a row's last copy was emitted.
    reserve_rows(builder, expected_rows + 1);
    return builder;
}

static void put_bit(uint8_t *bits, uint32_t row, bool bit) {
    unsigned earlier = bits[row / 8] & ((1U << (row % 8)) - 1);
    bits[row / 8] = (uint8_t)(earlier | ((unsigned)bit << (row % 8)));
}

static void put_bytes(inlet_builder *builder, const uint8_t *bytes, size_t size) {
    inlet_vector *vector = &builder->vector;
    size_t start = (size_t)vector->offsets[vector->rows];
    if (size > builder->byte_capacity - start) {
        builder->byte_capacity = start + size + (start / 2) + 1024;
        vector->bytes = inlet_grow(vector->bytes, start, builder->byte_capacity);
    }
    if (size) {
        memcpy(vector->bytes + start, bytes, size);
    }
    vector->offsets[vector->rows + 1] = (int32_t)(start + size);
}

static bool rescale(__int128 *number, int from, int to) {
    const __int128 limit = (__int128)((unsigned __int128)-1 / 20);
    for (; from < to; from++) {
        if (*number > limit || *number < -limit) {
            return false;
        }
        *number *= 10;
    }
    for (; from > to; from--) {
        if (*number % 10) {
            return false;
        }
        *number /= 10;
    }
    return true;
}

// False when the value is out of the column's range.
static bool put(inlet_builder *builder, const inlet_value *value) {
    inlet_vector *vector = &builder->vector;
    uint32_t row = vector->rows;
    switch (vector->kind) {
    case INLET_BOOLEAN: put_bit(vector->bytes, row, value->boolean); return true;
    case INLET_TINY_INT: return !__builtin_add_overflow(value->integer, 0, &vector->i8[row]);
    case INLET_SMALL_INT: return !__builtin_add_overflow(value->integer, 0, &vector->i16[row]);
    case INLET_INT: return !__builtin_add_overflow(value->integer, 0, &vector->i32[row]);
    case INLET_BIG_INT: vector->i64[row] = value->integer; return true;
    case INLET_FLOAT:
        vector->f32[row] = (float)value->real;
        return isfinite(vector->f32[row]) || !isfinite(value->real);
    case INLET_DOUBLE: vector->f64[row] = value->real; return true;
    case INLET_DECIMAL:
        vector->i128[row] = value->unscaled;
        return rescale(&vector->i128[row], value->scale, vector->scale);
    case INLET_DATE: vector->i32[row] = value->days; return true;
    case INLET_TIME: vector->i32[row] = value->millis; return true;
    case INLET_TIMESTAMP:
    case INLET_TIMESTAMP_LTZ: vector->i64[row] = value->micros; return true;
    default: put_bytes(builder, value->bytes, value->size); return true;
    }
}

static bool suits(inlet_type_kind value, inlet_type_kind column) {
    return inlet_reads_as(value, column) || (value != INLET_ANY && inlet_reads_as(column, value));
}

void inlet_append(inlet_builder *builder, inlet_value value) {
    if (!builder) {
        return;
    }
    inlet_vector *vector = &builder->vector;
    const inlet_column *column = builder->column;
    if (vector->rows == builder->row_capacity) {
        reserve_rows(builder, 2 * builder->row_capacity);
    }
    if (value.is_null) {
        value = inlet_null();
    } else if (vector->kind == INLET_DECIMAL && inlet_is_integer(value.kind)) {
        value = inlet_decimal(value.integer, 0);
    } else if (value.kind != vector->kind && !suits(value.kind, vector->kind)) {
        inlet_fail("`%s` is %s, and can't hold a value that's %s", column->name, column->type.name,
                   inlet_kind_name(value.kind));
        value = inlet_null();
    }
    if (!put(builder, &value)) {
        inlet_fail("`%s` is %s, and a value doesn't fit in it", column->name, column->type.name);
    }
    put_bit(vector->validity, vector->rows++, !value.is_null);
}
