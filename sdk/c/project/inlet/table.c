// The host's tables, with C strings.
#include "internal.h"

#include <string.h>

inlet_setting *inlet_lift_settings(inlet_arena *arena, abi_list settings) {
    const abi_setting *given = settings.items;
    inlet_setting *lifted = inlet_arena_alloc(arena, settings.count * sizeof *lifted);
    for (size_t i = 0; i < settings.count; i++) {
        lifted[i].key = inlet_arena_copy(arena, given[i].key);
        lifted[i].value = inlet_arena_copy(arena, given[i].value);
    }
    return lifted;
}

static inlet_column *lift_columns(inlet_arena *arena, abi_list columns) {
    const abi_column *given = columns.items;
    inlet_column *lifted = inlet_arena_alloc(arena, columns.count * sizeof *lifted);
    for (size_t i = 0; i < columns.count; i++) {
        abi_type type = given[i].type;
        lifted[i] = (inlet_column){
            .name = inlet_arena_copy(arena, given[i].name),
            .type = {type.kind, type.size, type.scale, inlet_arena_copy(arena, type.name)},
            .nullable = given[i].nullable,
            .comment = inlet_arena_copy(arena, given[i].comment),
        };
    }
    return lifted;
}

static uint32_t *lift_indexes(inlet_arena *arena, abi_list indexes) {
    return inlet_arena_copy(arena, (abi_list){indexes.items, indexes.count * sizeof(uint32_t)});
}

inlet_table *inlet_lift_table(inlet_arena *arena, const abi_table *table) {
    inlet_table *lifted = inlet_arena_alloc(arena, sizeof *lifted);
    *lifted = (inlet_table){
        .database = inlet_arena_copy(arena, table->database),
        .name = inlet_arena_copy(arena, table->name),
        .comment = inlet_arena_copy(arena, table->comment),
        .columns = lift_columns(arena, table->columns),
        .column_count = table->columns.count,
        .primary_key = lift_indexes(arena, table->primary_key),
        .primary_key_count = table->primary_key.count,
        .partition_keys = lift_indexes(arena, table->partition_keys),
        .partition_key_count = table->partition_keys.count,
        .options = inlet_lift_settings(arena, table->options),
        .option_count = table->options.count,
    };
    return lifted;
}

const inlet_column *inlet_find_column(const inlet_table *table, const char *name) {
    for (size_t i = 0; i < table->column_count; i++) {
        if (strcmp(table->columns[i].name, name) == 0) {
            return &table->columns[i];
        }
    }
    return NULL;
}

void inlet_fail_no_column(const inlet_table *table, const char *column) {
    inlet_fail("%s.%s has no column `%s`", table->database, table->name, column);
}
