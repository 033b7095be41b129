// A batch's input and output tables, cached, with their columns indexed by name.
#include "internal.h"

#include <string.h>

enum { CACHED_SCHEMAS = 64 };

static inlet_schema cache[CACHED_SCHEMAS];
static size_t oldest;

// The name's place, or the empty one where it belongs.
static inlet_place *probe(const inlet_schema *schema, const char *name) {
    size_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash * 31) + (unsigned char)*at;
    }
    for (;; hash++) {
        inlet_place *place = &schema->places[hash & schema->place_mask];
        if (!place->name || strcmp(place->name, name) == 0) {
            return place;
        }
    }
}

static inlet_place *claim(inlet_schema *schema, const char *name) {
    inlet_place *place = probe(schema, name);
    place->name = name;
    return place;
}

static void index_columns(inlet_schema *schema) {
    size_t count = 4;
    while (count < 2 * (schema->input->column_count + schema->output->column_count)) {
        count *= 2;
    }
    schema->places = inlet_arena_alloc(&schema->arena, count * sizeof *schema->places);
    schema->place_mask = count - 1;
    for (size_t i = 0; i < count; i++) {
        schema->places[i] = (inlet_place){NULL, INLET_ABSENT, INLET_ABSENT};
    }
    for (size_t i = 0; i < schema->input->column_count; i++) {
        claim(schema, schema->input->columns[i].name)->input = (int32_t)i;
    }
    for (size_t i = 0; i < schema->output->column_count; i++) {
        claim(schema, schema->output->columns[i].name)->output = (int32_t)i;
    }
}

const inlet_schema *inlet_schema_of(uint32_t batch) {
    uint64_t id = abi_schema_id(batch);
    for (size_t i = 0; i < CACHED_SCHEMAS && cache[i].input; i++) {
        if (cache[i].id == id) {
            return &cache[i];
        }
    }
    inlet_schema *schema = &cache[oldest];
    oldest = (oldest + 1) % CACHED_SCHEMAS;
    inlet_arena_free(&schema->arena);
    schema->id = id;
    abi_table table;
    abi_input_table(batch, &table);
    schema->input = inlet_lift_table(&schema->arena, &table);
    abi_output_table(batch, &table);
    schema->output = inlet_lift_table(&schema->arena, &table);
    index_columns(schema);
    return schema;
}

const inlet_place *inlet_locate(const inlet_schema *schema, const char *column) {
    const inlet_place *place = probe(schema, column);
    if (!place->name) {
        inlet_fail_no_column(schema->input, column);
        return NULL;
    }
    return place;
}
