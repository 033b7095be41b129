// Runs a row function over a batch. A value that's set goes straight into its output column, at the
// next output row, and is taken back if that row is never emitted.
#include "internal.h"

typedef struct {
    const inlet_place *place;
    inlet_builder *builder; // NULL until some row sets the column.
    bool is_set;            // By the current row, whose value is then the builder's last.
} output_column;

typedef struct {
    inlet_work *work;
    const uint8_t *input_kinds;
    output_column *columns;
    output_column **set; // Those with `is_set`.
    size_t set_count;
    uint32_t *rows;
    uint8_t *kinds;
    uint32_t capacity;
    bool rows_changed;
    bool kinds_changed;
} row_run;

typedef struct cursor {
    inlet_row visible; // First, so that a pointer to it is a pointer to all this.
    row_run *run;
    uint32_t index;
    bool is_other_image;
    bool is_settled;      // Dropped or emitted.
    struct cursor *other; // Room for the other image.
} cursor;

inlet_value inlet_get_as(const inlet_row *row, const char *column, inlet_type_kind kind) {
    const cursor *self = (const cursor *)row;
    inlet_work *work = self->run->work;
    const inlet_place *place = inlet_locate(work->schema, column);
    if (!place) {
        return inlet_null_of(kind);
    }
    if (place->output != INLET_ABSENT && !self->is_other_image) {
        const output_column *output = &self->run->columns[place->output];
        if (output->is_set && inlet_expect_kind(output->builder->column, kind)) {
            return inlet_at(&output->builder->vector, output->builder->vector.rows - 1);
        }
    }
    if (place->input == INLET_ABSENT) {
        const inlet_column *added = &row->output->columns[place->output];
        return inlet_null_of(inlet_expect_kind(added, kind) ? added->type.kind : kind);
    }
    return inlet_expect_kind(&row->table->columns[place->input], kind)
               ? inlet_at(inlet_input(work, place->input), self->index)
               : inlet_null_of(kind);
}

inlet_value inlet_get(const inlet_row *row, const char *column) {
    return inlet_get_as(row, column, INLET_ANY);
}

static bool may_change(const cursor *self) {
    if (self->is_other_image) {
        inlet_fail("an update's other image can only be read: change it in its own turn");
    }
    return !self->is_other_image;
}

void inlet_set(inlet_row *row, const char *column, inlet_value value) {
    cursor *self = (cursor *)row;
    row_run *run = self->run;
    const inlet_place *place = inlet_locate_output(run->work, column);
    if (!place || !may_change(self)) {
        return;
    }
    output_column *output = &run->columns[place->output];
    if (!output->builder) {
        output->place = place;
        output->builder = inlet_build_column(&run->work->visible, column);
    }
    if (!output->is_set) {
        output->is_set = true;
        run->set[run->set_count++] = output;
        inlet_carry_over(run->work, place, output->builder);
    }
    output->builder->vector.rows = run->work->output_count;
    inlet_append(output->builder, value);
}

static void point_at(cursor *self, uint32_t index) {
    self->index = index;
    self->visible.kind = self->run->input_kinds[index];
    self->is_settled = false;
}

const inlet_row *inlet_other_image(const inlet_row *row) {
    const cursor *self = (const cursor *)row;
    uint8_t kind = self->run->input_kinds[self->index];
    if (kind != INLET_UPDATE_BEFORE && kind != INLET_UPDATE_AFTER) {
        return NULL;
    }
    if (!self->is_other_image) {
        point_at(self->other, kind == INLET_UPDATE_BEFORE ? self->index + 1 : self->index - 1);
    }
    return &self->other->visible;
}

int64_t inlet_commit_time(const inlet_row *row) {
    const cursor *self = (const cursor *)row;
    return inlet_commit_times(&self->run->work->visible)[self->index];
}

void inlet_drop(inlet_row *row) {
    cursor *self = (cursor *)row;
    self->is_settled = may_change(self);
}

static void reserve(row_run *run, uint32_t capacity) {
    size_t count = run->work->output_count;
    run->rows = inlet_grow(run->rows, count * sizeof *run->rows, capacity * sizeof *run->rows);
    run->kinds = inlet_grow(run->kinds, count, capacity);
    run->capacity = capacity;
    run->work->output_rows = run->rows;
}

void inlet_emit(inlet_row *row) {
    cursor *self = (cursor *)row;
    row_run *run = self->run;
    if (!may_change(self)) {
        return;
    }
    uint32_t at = run->work->output_count;
    if (at == run->capacity) {
        reserve(run, 2 * at);
    }
    // What was set for an earlier copy holds for this one too.
    for (size_t i = 0; i < run->set_count; i++) {
        inlet_builder *builder = run->set[i]->builder;
        if (builder->vector.rows == at) {
            inlet_append(builder, inlet_peek(&builder->vector, at - 1));
        }
    }
    run->rows[at] = self->index;
    run->kinds[at] = (uint8_t)row->kind;
    run->rows_changed |= at != self->index;
    run->kinds_changed |= row->kind != run->input_kinds[self->index];
    run->work->output_count++;
    self->is_settled = true;
}

static void end_row(cursor *self) {
    row_run *run = self->run;
    if (!self->is_settled) {
        inlet_emit(&self->visible);
    }
    while (run->set_count) {
        output_column *output = run->set[--run->set_count];
        output->is_set = false;
        output->builder->vector.rows = run->work->output_count;
    }
}

void inlet_run_rows(inlet_work *work, void (*function)(inlet_row *row)) {
    inlet_batch *batch = &work->visible;
    size_t column_count = batch->output->column_count;
    row_run run = {
        .work = work,
        .input_kinds = inlet_kinds(batch),
        .columns = inlet_alloc_zeroed(column_count * sizeof(output_column)),
        .set = inlet_alloc(column_count * sizeof(output_column *)),
    };
    work->output_count = 0;
    reserve(&run, batch->rows);

    cursor current = {.visible = {.table = batch->table, .output = batch->output}, .run = &run};
    cursor other = {current.visible, &run, .is_other_image = true, .other = &current};
    current.other = &other;
    for (uint32_t index = 0; index < batch->rows && !inlet_failed(); index++) {
        point_at(&current, index);
        function(&current.visible);
        end_row(&current);
    }

    for (size_t i = 0; i < column_count; i++) {
        if (run.columns[i].builder) {
            inlet_carry_over(work, run.columns[i].place, run.columns[i].builder);
        }
    }
    if (!run.rows_changed && work->output_count == batch->rows) {
        work->output_rows = NULL;
    }
    work->output_kinds = run.kinds_changed ? run.kinds : NULL;
}
