// Reading a column's buffers, and passing them to and from the host.
#include "internal.h"

size_t inlet_values_size(inlet_type_kind kind, size_t rows) {
    static const uint8_t widths[INLET_ANY] = {
        [INLET_TINY_INT] = 1, [INLET_SMALL_INT] = 2, [INLET_INT] = 4,           [INLET_BIG_INT] = 8,
        [INLET_FLOAT] = 4,    [INLET_DOUBLE] = 8,    [INLET_DECIMAL] = 16,      [INLET_DATE] = 4,
        [INLET_TIME] = 4,     [INLET_TIMESTAMP] = 8, [INLET_TIMESTAMP_LTZ] = 8,
    };
    return kind == INLET_BOOLEAN ? inlet_bitmap_size(rows) : widths[kind] * rows;
}

inlet_value inlet_peek(const inlet_vector *vector, uint32_t row) {
    if (inlet_is_null(vector, row)) {
        return inlet_null_of(vector->kind);
    }
    inlet_value value = {.kind = vector->kind, .scale = vector->scale};
    switch (vector->kind) {
    case INLET_BOOLEAN: value.boolean = (vector->bytes[row / 8] >> (row % 8)) & 1; break;
    case INLET_TINY_INT: value.integer = (int64_t)vector->i8[row]; break;
    case INLET_SMALL_INT: value.integer = vector->i16[row]; break;
    case INLET_INT: value.integer = vector->i32[row]; break;
    case INLET_BIG_INT: value.integer = vector->i64[row]; break;
    case INLET_FLOAT: value.real = vector->f32[row]; break;
    case INLET_DOUBLE: value.real = vector->f64[row]; break;
    case INLET_DECIMAL: value.unscaled = vector->i128[row]; break;
    case INLET_DATE: value.days = vector->i32[row]; break;
    case INLET_TIME: value.millis = vector->i32[row]; break;
    case INLET_TIMESTAMP:
    case INLET_TIMESTAMP_LTZ: value.micros = vector->i64[row]; break;
    default:
        value.bytes = vector->bytes + vector->offsets[row];
        value.size = (size_t)(vector->offsets[row + 1] - vector->offsets[row]);
    }
    return value;
}

inlet_value inlet_at(const inlet_vector *vector, uint32_t row) {
    if (row >= vector->rows) {
        inlet_fail("there's no row %u in a column of %u", row, vector->rows);
        return inlet_null_of(vector->kind);
    }
    inlet_value value = inlet_peek(vector, row);
    if (inlet_has_offsets(value.kind) && !value.is_null) {
        value.bytes = inlet_arena_copy(&inlet_call_arena, (abi_list){value.bytes, value.size});
    }
    return value;
}

// The host's lists are in the call's arena, so they're aligned for any type, and ours to change.
inlet_vector inlet_lift_vector(inlet_type_kind kind, uint8_t scale, uint32_t rows,
                               const abi_column_data *data) {
    return (inlet_vector){
        .kind = kind,
        .scale = scale,
        .rows = rows,
        .validity = data->validity.count ? (uint8_t *)data->validity.items : NULL,
        .offsets = data->offsets.count ? (int32_t *)data->offsets.items : NULL,
        .bytes = (uint8_t *)data->values.items,
    };
}

static bool has_nulls(const inlet_vector *vector) {
    if (!vector->validity) {
        return false;
    }
    uint32_t row = 0;
    while (row + 8 <= vector->rows && vector->validity[row / 8] == UINT8_MAX) {
        row += 8;
    }
    while (row < vector->rows && !inlet_is_null(vector, row)) {
        row++;
    }
    return row < vector->rows;
}

abi_column_data inlet_lower_vector(const inlet_vector *vector) {
    abi_column_data data = {0};
    if (has_nulls(vector)) {
        data.validity = (abi_list){vector->validity, inlet_bitmap_size(vector->rows)};
    }
    if (inlet_has_offsets(vector->kind)) {
        data.offsets = (abi_list){vector->offsets, (vector->rows + 1) * sizeof(int32_t)};
        data.values = (abi_list){vector->bytes, (size_t)vector->offsets[vector->rows]};
    } else {
        data.values = (abi_list){vector->bytes, inlet_values_size(vector->kind, vector->rows)};
    }
    return data;
}
