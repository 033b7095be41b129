// A table's columns and primary key after the plugin.
#include "internal.h"

#include <string.h>

struct inlet_shape {
    const inlet_table *input;
    abi_output_column *columns;
    size_t column_count;
    size_t capacity; // Of `columns`, and of `key`.
    abi_list *key;
    size_t key_count;
};

static bool is_named(abi_list name, const char *wanted) {
    return name.count == strlen(wanted) && memcmp(name.items, wanted, name.count) == 0;
}

static abi_output_column *find(const inlet_shape *shape, const char *column) {
    for (size_t i = 0; i < shape->column_count; i++) {
        if (is_named(shape->columns[i].name, column)) {
            return &shape->columns[i];
        }
    }
    return NULL;
}

static abi_output_column *require(const inlet_shape *shape, const char *column) {
    abi_output_column *found = find(shape, column);
    if (!found) {
        inlet_fail_no_column(shape->input, column);
    }
    return found;
}

static void remove_from_key(inlet_shape *shape, const char *column) {
    size_t kept = 0;
    for (size_t i = 0; i < shape->key_count; i++) {
        if (!is_named(shape->key[i], column)) {
            shape->key[kept++] = shape->key[i];
        }
    }
    shape->key_count = kept;
}

void inlet_add_column(inlet_shape *shape, const char *column, const char *type, bool nullable) {
    if (find(shape, column)) {
        inlet_fail("%s.%s already has a column `%s`", shape->input->database, shape->input->name,
                   column);
        return;
    }
    if (shape->column_count == shape->capacity) {
        shape->capacity = (2 * shape->capacity) + 16;
        shape->columns = inlet_grow(shape->columns, shape->column_count * sizeof *shape->columns,
                                    shape->capacity * sizeof *shape->columns);
        shape->key = inlet_grow(shape->key, shape->key_count * sizeof *shape->key,
                                shape->capacity * sizeof *shape->key);
    }
    shape->columns[shape->column_count++] =
        (abi_output_column){inlet_lower_string(column), inlet_lower_string(type), nullable};
}

void inlet_drop_column(inlet_shape *shape, const char *column) {
    abi_output_column *found = require(shape, column);
    if (found) {
        shape->column_count--;
        size_t later = shape->column_count - (size_t)(found - shape->columns);
        memmove(found, found + 1, later * sizeof *found);
        remove_from_key(shape, column);
    }
}

void inlet_retype_column(inlet_shape *shape, const char *column, const char *type) {
    abi_output_column *found = require(shape, column);
    if (found) {
        found->type_name = inlet_lower_string(type);
    }
}

void inlet_extend_primary_key(inlet_shape *shape, const char *column) {
    const abi_output_column *found = require(shape, column);
    for (size_t i = 0; i < shape->key_count; i++) {
        if (is_named(shape->key[i], column)) {
            return;
        }
    }
    if (found) {
        shape->key[shape->key_count++] = found->name;
    }
}

abi_shape inlet_run_reshape(const inlet_plugin *plugin, const abi_reshape_parameters *tables) {
    const inlet_table *input = inlet_lift_table(&inlet_call_arena, &tables->input);
    inlet_shape shape = {.input = input};
    for (size_t i = 0; i < input->column_count; i++) {
        const inlet_column *column = &input->columns[i];
        inlet_add_column(&shape, column->name, column->type.name, column->nullable);
    }
    for (size_t i = 0; i < input->primary_key_count; i++) {
        inlet_extend_primary_key(&shape, input->columns[input->primary_key[i]].name);
    }
    if (plugin->reshape) {
        const inlet_table *previous =
            tables->has_previous ? inlet_lift_table(&inlet_call_arena, &tables->previous) : NULL;
        plugin->reshape(&shape, input, previous);
    }
    return (abi_shape){{shape.columns, shape.column_count}, {shape.key, shape.key_count}};
}
