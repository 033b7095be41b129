// What the host calls. A converter's component leaves out the exports that its world lacks.
#include "internal.h"

#include <stdio.h>
#include <string.h>

#define NAMED(name) __attribute__((export_name(name)))

// Each export has a partner, which the host calls once it has read the result.
#define EXPORT(function, interface, name)                                                          \
    NAMED("cabi_post_inlet:plugin/" interface "@1.1.0#" name)                                      \
    void function##_done(const abi_result *read) {                                                 \
        (void)read;                                                                                \
        inlet_arena_free(&inlet_call_arena);                                                       \
    }                                                                                              \
    NAMED("inlet:plugin/" interface "@1.1.0#" name) const abi_result *function

static inlet_plugin plugin;

static const abi_result *answer(abi_result result) {
    static abi_result kept;
    const char *error = inlet_take_error();
    kept = error ? (abi_result){.is_error = true, .error = {error, strlen(error)}} : result;
    // An instance never exits, so nothing else would flush what the plugin printed.
    (void)fflush(NULL);
    return &kept;
}

NAMED("cabi_realloc")
void *inlet_host_realloc(void *old, size_t old_size, size_t alignment, size_t size) {
    (void)alignment;
    return inlet_grow(old, old_size < size ? old_size : size, size);
}

// The WASI adapter takes its stack and its state once, and they must outlive the call.
NAMED("cabi_realloc_adapter")
void *inlet_adapter_realloc(void *old, size_t old_size, size_t alignment, size_t size) {
    (void)old, (void)old_size, (void)alignment;
    return inlet_alloc_or_abort(size);
}

EXPORT(inlet_export_open, "process", "open")(const abi_setting *options, size_t count) {
    inlet_keep_options((abi_list){options, count});
    inlet_open(&plugin);
    if (plugin.row && plugin.batch) {
        inlet_fail("inlet_open must set either `row` or `batch`, not both");
    }
    return answer((abi_result){.opened = {plugin.stateful, inlet_function_names()}});
}

EXPORT(inlet_export_apply, "process", "apply")(uint32_t batch) {
    inlet_work work = inlet_begin_batch(batch);
    if (plugin.row) {
        inlet_run_rows(&work, plugin.row);
    } else if (plugin.batch) {
        plugin.batch(&work.visible);
    }
    abi_edit edit = inlet_finish_batch(&work);
    abi_drop_batch(batch);
    return answer((abi_result){.edit = edit});
}

EXPORT(inlet_export_reshape, "schema", "reshape")(const abi_reshape_parameters *tables) {
    return answer((abi_result){.shape = inlet_run_reshape(&plugin, tables)});
}

EXPORT(inlet_export_resolve, "functions", "resolve")(const char *name, size_t name_size,
                                                     const abi_type *types, size_t count) {
    abi_list type = inlet_resolve_function((abi_list){name, name_size}, (abi_list){types, count});
    return answer((abi_result){.type_name = type});
}

EXPORT(inlet_export_call, "functions", "call")(const char *name, size_t name_size,
                                               const abi_argument *arguments, size_t count,
                                               uint8_t kind, uint32_t size, uint8_t scale,
                                               const char *type, size_t type_size, uint32_t rows) {
    abi_type returns = {kind, size, scale, {type, type_size}};
    abi_column_data data = inlet_call_function((abi_list){name, name_size},
                                               (abi_list){arguments, count}, returns, rows);
    return answer((abi_result){.data = data});
}
