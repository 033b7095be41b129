// Scalar functions, run over the host's columns a row at a time.
#include "internal.h"

#include <string.h>

typedef struct offer {
    inlet_function function;
    struct offer *earlier;
} offer;

static offer *latest;
static size_t offer_count;

static const char *keep(const char *text) {
    return inlet_arena_copy(&inlet_lasting_arena, (abi_list){text, strlen(text)});
}

void inlet_offer(inlet_function function) {
    if (!function.name || !function.returns || !function.call ||
        function.argument_count > INLET_MAX_ARGUMENTS) {
        inlet_fail("a function needs `name`, `returns` and `call`, and at most %d arguments",
                   INLET_MAX_ARGUMENTS);
        return;
    }
    function.name = keep(function.name);
    function.returns = keep(function.returns);
    offer *added = inlet_arena_alloc(&inlet_lasting_arena, sizeof *added);
    *added = (offer){function, latest};
    latest = added;
    offer_count++;
}

abi_list inlet_function_names(void) {
    abi_list *names = inlet_alloc(offer_count * sizeof *names);
    size_t index = offer_count;
    for (const offer *each = latest; each; each = each->earlier) {
        names[--index] = inlet_lower_string(each->function.name);
    }
    return (abi_list){names, offer_count};
}

// NULL on failure.
static const inlet_function *find(abi_list name, size_t argument_count) {
    const char *wanted = inlet_arena_copy(&inlet_call_arena, name);
    const offer *found = latest;
    while (found && strcmp(found->function.name, wanted) != 0) {
        found = found->earlier;
    }
    if (!found) {
        inlet_fail("no such function: %s", wanted);
        return NULL;
    }
    size_t expected = found->function.argument_count;
    if (argument_count != expected) {
        inlet_fail("%s takes %zu argument%s, not %zu", wanted, expected, expected == 1 ? "" : "s",
                   argument_count);
        return NULL;
    }
    return &found->function;
}

abi_list inlet_resolve_function(abi_list name, abi_list types) {
    const inlet_function *function = find(name, types.count);
    if (!function) {
        return (abi_list){0};
    }
    const abi_type *given = types.items;
    for (size_t i = 0; i < types.count; i++) {
        if (!inlet_reads_as(given[i].kind, function->arguments[i])) {
            inlet_fail("argument %zu of %s is %s, not %s", i + 1, function->name,
                       (char *)inlet_arena_copy(&inlet_call_arena, given[i].name),
                       inlet_kind_name(function->arguments[i]));
        }
    }
    return inlet_lower_string(function->returns);
}

abi_column_data inlet_call_function(abi_list name, abi_list arguments, abi_type returns,
                                    uint32_t rows) {
    const inlet_function *function = find(name, arguments.count);
    if (!function) {
        return (abi_column_data){0};
    }
    const abi_argument *given = arguments.items;
    inlet_vector vectors[INLET_MAX_ARGUMENTS];
    for (size_t i = 0; i < arguments.count; i++) {
        vectors[i] =
            inlet_lift_vector(given[i].type.kind, given[i].type.scale, rows, &given[i].data);
    }
    inlet_column result = {
        .name = function->name,
        .type = {returns.kind, returns.size, returns.scale, function->returns},
    };
    inlet_builder *builder = inlet_new_builder(&result, rows);
    inlet_value values[INLET_MAX_ARGUMENTS];
    for (uint32_t row = 0; row < rows && !inlet_failed(); row++) {
        for (size_t i = 0; i < arguments.count; i++) {
            values[i] = inlet_at(&vectors[i], row);
        }
        inlet_append(builder, function->call(values));
    }
    return inlet_lower_vector(&builder->vector);
}
