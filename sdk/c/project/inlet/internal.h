// What the SDK's files share. A plugin needs only inlet.h.
#ifndef INLET_INTERNAL_H
#define INLET_INTERNAL_H

#include "abi.h"
#include "inlet.h"

// ---- arena.c

typedef struct {
    struct inlet_block *newest;
    char *next;
    size_t room;
    size_t total;
} inlet_arena;

// Freed after each of the host's calls.
extern inlet_arena inlet_call_arena;
// Never freed.
extern inlet_arena inlet_lasting_arena;

void *inlet_alloc_or_abort(size_t size);
void *inlet_arena_alloc(inlet_arena *arena, size_t size);
// With a zero byte after it.
void *inlet_arena_copy(inlet_arena *arena, abi_list bytes);
void inlet_arena_free(inlet_arena *arena);
void *inlet_alloc_zeroed(size_t size);
void *inlet_grow(const void *old, size_t old_size, size_t size);

// ---- messages.c

// The call's error, if any, which is then forgotten.
const char *inlet_take_error(void);
// A copy that lasts for the call.
abi_list inlet_lower_string(const char *text);

// ---- options.c

void inlet_keep_options(abi_list settings);

// ---- table.c

inlet_setting *inlet_lift_settings(inlet_arena *arena, abi_list settings);
inlet_table *inlet_lift_table(inlet_arena *arena, const abi_table *table);
void inlet_fail_no_column(const inlet_table *table, const char *column);

// ---- schema.c

enum { INLET_ABSENT = -1 };

// Where the column of a name is in the two tables.
typedef struct {
    const char *name;
    int32_t input;
    int32_t output;
} inlet_place;

typedef struct {
    uint64_t id;
    inlet_arena arena;
    const inlet_table *input;
    const inlet_table *output;
    inlet_place *places; // A hash table.
    size_t place_mask;
} inlet_schema;

const inlet_schema *inlet_schema_of(uint32_t batch);
// NULL on failure.
const inlet_place *inlet_locate(const inlet_schema *schema, const char *column);

// ---- value.c

const char *inlet_kind_name(inlet_type_kind kind);
bool inlet_reads_as(inlet_type_kind actual, inlet_type_kind wanted);
// Fails unless the column reads as that kind.
bool inlet_expect_kind(const inlet_column *column, inlet_type_kind kind);
inlet_value inlet_null_of(inlet_type_kind kind);

static inline bool inlet_is_integer(inlet_type_kind kind) {
    return kind >= INLET_TINY_INT && kind <= INLET_BIG_INT;
}

static inline bool inlet_is_real(inlet_type_kind kind) {
    return kind == INLET_FLOAT || kind == INLET_DOUBLE;
}

static inline bool inlet_has_offsets(inlet_type_kind kind) {
    return kind == INLET_TEXT || kind == INLET_BINARY || kind == INLET_NESTED;
}

// ---- vector.c

static inline size_t inlet_bitmap_size(size_t rows) {
    return (rows + 7) / 8;
}

// For the kinds with no offsets.
size_t inlet_values_size(inlet_type_kind kind, size_t rows);
// As `inlet_at`, but text and bytes stay in the vector.
inlet_value inlet_peek(const inlet_vector *vector, uint32_t row);
inlet_vector inlet_lift_vector(inlet_type_kind kind, uint8_t scale, uint32_t rows,
                               const abi_column_data *data);
abi_column_data inlet_lower_vector(const inlet_vector *vector);

// ---- builder.c

// Lowering `vector.rows` takes values back.
struct inlet_builder {
    inlet_vector vector;
    const inlet_column *column;
    uint32_t row_capacity;
    size_t byte_capacity;
};

inlet_builder *inlet_new_builder(const inlet_column *column, uint32_t expected_rows);

// ---- batch.c

typedef struct {
    inlet_batch visible; // First, so that a pointer to it is a pointer to all this.
    uint32_t handle;
    const inlet_schema *schema;
    // The input, fetched when it's asked for.
    uint8_t *kinds;
    const int64_t *commit_times;
    inlet_vector *inputs;
    // The edit. A null pointer keeps the input's.
    uint32_t output_count;
    const uint32_t *output_rows;
    const uint8_t *output_kinds;
    const inlet_vector **outputs;
} inlet_work;

inlet_work inlet_begin_batch(uint32_t handle);
inlet_vector *inlet_input(inlet_work *work, int32_t index);
// NULL on failure.
const inlet_place *inlet_locate_output(const inlet_work *work, const char *column);
// Appends the input's values, or NULL for a new column, until there's one for each output row.
void inlet_carry_over(inlet_work *work, const inlet_place *place, inlet_builder *builder);
abi_edit inlet_finish_batch(inlet_work *work);

// ---- row.c

void inlet_run_rows(inlet_work *work, void (*function)(inlet_row *row));

// ---- shape.c

abi_shape inlet_run_reshape(const inlet_plugin *plugin, const abi_reshape_parameters *tables);

// ---- functions.c

abi_list inlet_function_names(void);
abi_list inlet_resolve_function(abi_list name, abi_list types);
abi_column_data inlet_call_function(abi_list name, abi_list arguments, abi_type returns,
                                    uint32_t rows);

#endif
