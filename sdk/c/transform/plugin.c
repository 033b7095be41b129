// Upper-cases the text columns named in the option `columns`. Only ASCII letters change.
#include "inlet.h"

#include <ctype.h>

static inlet_list columns;

static void upper_case(inlet_row *row) {
    for (size_t i = 0; i < columns.count; i++) {
        // The text is our own copy, which the SDK frees. A NULL has no bytes, and stays NULL.
        inlet_value value = inlet_get_as(row, columns.items[i], INLET_TEXT);
        for (size_t at = 0; at < value.size; at++) {
            value.bytes[at] = (uint8_t)toupper(value.bytes[at]);
        }
        inlet_set(row, columns.items[i], value);
    }
}

// Runs once, before any row. inlet/inlet.h has the whole API.
void inlet_open(inlet_plugin *plugin) {
    columns = inlet_list_option("columns");
    plugin->row = upper_case;
}
