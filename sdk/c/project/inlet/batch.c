// A batch's columns, fetched when they're asked for, and the edit that answers it.
#include "internal.h"

#include <string.h>

inlet_work inlet_begin_batch(uint32_t handle) {
    const inlet_schema *schema = inlet_schema_of(handle);
    uint32_t rows = abi_row_count(handle);
    return (inlet_work){
        .visible = {rows, schema->input, schema->output},
        .handle = handle,
        .schema = schema,
        .inputs = inlet_alloc_zeroed(schema->input->column_count * sizeof(inlet_vector)),
        .output_count = rows,
        .outputs = inlet_alloc_zeroed(schema->output->column_count * sizeof(inlet_vector *)),
    };
}

uint8_t *inlet_kinds(inlet_batch *batch) {
    inlet_work *work = (inlet_work *)batch;
    if (!work->kinds) {
        abi_list kinds;
        abi_kinds(work->handle, &kinds);
        work->kinds = (uint8_t *)kinds.items;
    }
    return work->kinds;
}

const int64_t *inlet_commit_times(inlet_batch *batch) {
    inlet_work *work = (inlet_work *)batch;
    if (!work->commit_times) {
        abi_list times;
        abi_commit_times(work->handle, &times);
        work->commit_times = times.items;
    }
    return work->commit_times;
}

inlet_vector *inlet_input(inlet_work *work, int32_t index) {
    inlet_vector *vector = &work->inputs[index];
    if (vector->rows == 0) {
        inlet_type type = work->schema->input->columns[index].type;
        abi_column_data data;
        abi_get_column(work->handle, (uint32_t)index, &data);
        *vector = inlet_lift_vector(type.kind, type.scale, work->visible.rows, &data);
    }
    return vector;
}

inlet_vector *inlet_get_column(inlet_batch *batch, const char *column, inlet_type_kind kind) {
    inlet_work *work = (inlet_work *)batch;
    const inlet_place *place = inlet_locate(work->schema, column);
    if (!place || place->input == INLET_ABSENT) {
        inlet_fail_no_column(batch->table, column);
        return NULL;
    }
    // Exactly that kind, since the caller will read the array at its width.
    inlet_type type = batch->table->columns[place->input].type;
    if (kind != INLET_ANY && kind != type.kind) {
        inlet_fail("the column `%s` is %s, not %s", column, type.name, inlet_kind_name(kind));
        return NULL;
    }
    return inlet_input(work, place->input);
}

void inlet_set_rows(inlet_batch *batch, const uint32_t *rows, uint32_t count) {
    static const uint32_t none[1];
    inlet_work *work = (inlet_work *)batch;
    for (uint32_t i = 0; i < count; i++) {
        if (rows[i] >= batch->rows) {
            inlet_fail("there's no row %u in a batch of %u", rows[i], batch->rows);
            return;
        }
    }
    work->output_rows = count ? rows : none;
    work->output_count = count;
}

void inlet_set_kinds(inlet_batch *batch, const uint8_t *kinds) {
    ((inlet_work *)batch)->output_kinds = kinds;
}

const inlet_place *inlet_locate_output(const inlet_work *work, const char *column) {
    const inlet_place *place = inlet_locate(work->schema, column);
    if (place && place->output == INLET_ABSENT) {
        inlet_fail("the column `%s` can't be set, since `reshape` dropped it", column);
        return NULL;
    }
    return place;
}

void inlet_set_column(inlet_batch *batch, const char *column, const inlet_vector *vector) {
    inlet_work *work = (inlet_work *)batch;
    const inlet_place *place = inlet_locate_output(work, column);
    if (!place) {
        return;
    }
    inlet_type type = batch->output->columns[place->output].type;
    if (!vector || (inlet_has_offsets(vector->kind) && !vector->offsets)) {
        inlet_fail("the vector for `%s`, or its offsets, is a null pointer", column);
    } else if (vector->kind != type.kind || vector->scale != type.scale) {
        inlet_fail("`%s` is %s, but its vector is %s with a scale of %d", column, type.name,
                   inlet_kind_name(vector->kind), vector->scale);
    } else {
        work->outputs[place->output] = inlet_grow(vector, sizeof *vector, sizeof *vector);
    }
}

inlet_builder *inlet_build_column(inlet_batch *batch, const char *column) {
    inlet_work *work = (inlet_work *)batch;
    const inlet_place *place = inlet_locate_output(work, column);
    if (!place) {
        return NULL;
    }
    inlet_builder *builder = inlet_new_builder(&batch->output->columns[place->output], batch->rows);
    work->outputs[place->output] = &builder->vector;
    return builder;
}

void inlet_carry_over(inlet_work *work, const inlet_place *place, inlet_builder *builder) {
    for (uint32_t i = builder->vector.rows; i < work->output_count; i++) {
        uint32_t source = work->output_rows ? work->output_rows[i] : i;
        inlet_append(builder, place->input == INLET_ABSENT
                                  ? inlet_null()
                                  : inlet_peek(inlet_input(work, place->input), source));
    }
}

// The host fills in only the columns that the input has with the same type.
static void fill_if_reshaped(inlet_work *work, const inlet_column *column) {
    const inlet_place *place = inlet_locate(work->schema, column->name);
    if (place->input == INLET_ABSENT ||
        strcmp(work->schema->input->columns[place->input].type.name, column->type.name) != 0) {
        inlet_carry_over(work, place, inlet_build_column(&work->visible, column->name));
    }
}

abi_edit inlet_finish_batch(inlet_work *work) {
    const inlet_table *output = work->schema->output;
    abi_column_edit *edits = inlet_alloc(output->column_count * sizeof *edits);
    size_t edit_count = 0;
    for (uint32_t i = 0; i < output->column_count && !inlet_failed(); i++) {
        if (!work->outputs[i]) {
            fill_if_reshaped(work, &output->columns[i]);
        }
        const inlet_vector *vector = work->outputs[i];
        if (vector && vector->rows != work->output_count) {
            inlet_fail("the column `%s` has %u values for %u rows", output->columns[i].name,
                       vector->rows, work->output_count);
        } else if (vector) {
            edits[edit_count++] = (abi_column_edit){i, inlet_lower_vector(vector)};
        }
    }
    size_t rows = work->output_count;
    return (abi_edit){
        .rows = {work->output_rows != NULL, {work->output_rows, rows * sizeof(uint32_t)}},
        .kinds = {work->output_kinds != NULL, {work->output_kinds, rows}},
        .columns = {edits, edit_count},
    };
}
