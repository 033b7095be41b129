// Drops deletes, so that the sink keeps the rows that the source has deleted.
#include "inlet.h"

static void drop_deletes(inlet_row *row) {
    if (row->kind == INLET_DELETE) {
        inlet_drop(row);
    }
}

// Runs once, before any row. inlet/inlet.h has the whole API.
void inlet_open(inlet_plugin *plugin) {
    plugin->row = drop_deletes;
}
