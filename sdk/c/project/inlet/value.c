// Single values, and their kinds.
#include "internal.h"

#include <string.h>

const char *inlet_kind_name(inlet_type_kind kind) {
    static const char *const names[] = {
        "BOOLEAN", "TINYINT", "SMALLINT", "INT",  "BIGINT",    "FLOAT",         "DOUBLE", "DECIMAL",
        "text",    "binary",  "DATE",     "TIME", "TIMESTAMP", "TIMESTAMP_LTZ", "nested",
    };
    return kind < INLET_ANY ? names[kind] : "untyped";
}

bool inlet_reads_as(inlet_type_kind actual, inlet_type_kind wanted) {
    bool alike = (inlet_is_integer(actual) && inlet_is_integer(wanted)) ||
                 (inlet_is_real(actual) && inlet_is_real(wanted));
    return actual == wanted || wanted == INLET_ANY || (alike && actual < wanted);
}

bool inlet_expect_kind(const inlet_column *column, inlet_type_kind kind) {
    if (!inlet_reads_as(column->type.kind, kind)) {
        inlet_fail("the column `%s` is %s, not %s", column->name, column->type.name,
                   inlet_kind_name(kind));
        return false;
    }
    return true;
}

inlet_value inlet_null_of(inlet_type_kind kind) {
    // So that code which forgets `is_null`, or runs on after a failure, reads a valid string.
    static char empty[1];
    inlet_value value = {.kind = kind, .is_null = true};
    if (inlet_has_offsets(kind)) {
        value.text = empty;
    }
    return value;
}

inlet_value inlet_null(void) {
    return inlet_null_of(INLET_ANY);
}

inlet_value inlet_boolean(bool boolean) {
    return (inlet_value){.kind = INLET_BOOLEAN, .boolean = boolean};
}

inlet_value inlet_integer(int64_t integer) {
    return (inlet_value){.kind = INLET_BIG_INT, .integer = integer};
}

inlet_value inlet_real(double real) {
    return (inlet_value){.kind = INLET_DOUBLE, .real = real};
}

inlet_value inlet_decimal(__int128 unscaled, uint8_t scale) {
    return (inlet_value){.kind = INLET_DECIMAL, .scale = scale, .unscaled = unscaled};
}

inlet_value inlet_date(int32_t days) {
    return (inlet_value){.kind = INLET_DATE, .days = days};
}

inlet_value inlet_time(int32_t millis) {
    return (inlet_value){.kind = INLET_TIME, .millis = millis};
}

inlet_value inlet_timestamp(int64_t micros) {
    return (inlet_value){.kind = INLET_TIMESTAMP, .micros = micros};
}

inlet_value inlet_timestamp_ltz(int64_t micros) {
    return (inlet_value){.kind = INLET_TIMESTAMP_LTZ, .micros = micros};
}

static inlet_value copy_of(inlet_type_kind kind, const void *bytes, size_t size) {
    if (!bytes) {
        return inlet_null_of(kind);
    }
    uint8_t *copy = inlet_arena_copy(&inlet_call_arena, (abi_list){bytes, size});
    return (inlet_value){.kind = kind, .size = size, .bytes = copy};
}

inlet_value inlet_text(const char *text) {
    return copy_of(INLET_TEXT, text, text ? strlen(text) : 0);
}

inlet_value inlet_sized_text(const char *text, size_t size) {
    return copy_of(INLET_TEXT, text, size);
}

inlet_value inlet_binary(const void *bytes, size_t size) {
    return copy_of(INLET_BINARY, bytes, size);
}

inlet_value inlet_json(const char *json) {
    return copy_of(INLET_NESTED, json, json ? strlen(json) : 0);
}

char *inlet_decimal_digits(inlet_value decimal) {
    if (decimal.kind != INLET_DECIMAL) {
        inlet_fail("inlet_decimal_digits got a %s value", inlet_kind_name(decimal.kind));
        decimal = inlet_decimal(0, 0);
    }
    size_t size = sizeof "-170141183460469231731687303715884105728." + decimal.scale;
    char *at = (char *)inlet_alloc(size) + size;
    *--at = 0;
    unsigned __int128 rest = (unsigned __int128)decimal.unscaled;
    if (decimal.unscaled < 0) {
        rest = -rest;
    }
    for (int written = 0; rest || written <= decimal.scale; written++) {
        if (written && written == decimal.scale) {
            *--at = '.';
        }
        *--at = (char)('0' + (rest % 10));
        rest /= 10;
    }
    if (decimal.unscaled < 0) {
        *--at = '-';
    }
    return at;
}

struct tm inlet_calendar(inlet_value moment) {
    time_t seconds = 0;
    if (moment.kind == INLET_DATE) {
        seconds = (time_t)moment.days * 86400;
    } else if (moment.kind == INLET_TIME) {
        seconds = moment.millis / 1000;
    } else if (moment.kind == INLET_TIMESTAMP || moment.kind == INLET_TIMESTAMP_LTZ) {
        seconds = (moment.micros / 1000000) - (moment.micros % 1000000 < 0);
    } else {
        inlet_fail("inlet_calendar got a %s value", inlet_kind_name(moment.kind));
    }
    struct tm parts = {0};
    gmtime_r(&seconds, &parts);
    return parts;
}
