// The options of the plugin's entry in the pipeline file.
#include "internal.h"

#include <ctype.h>
#include <string.h>

static const inlet_setting *options;
static size_t option_count;

void inlet_keep_options(abi_list settings) {
    options = inlet_lift_settings(&inlet_lasting_arena, settings);
    option_count = settings.count;
}

const char *inlet_option(const char *key) {
    for (size_t i = 0; i < option_count; i++) {
        if (strcmp(options[i].key, key) == 0) {
            return options[i].value;
        }
    }
    return NULL;
}

const char *inlet_required_option(const char *key) {
    const char *value = inlet_option(key);
    if (!value) {
        inlet_fail("the option `%s` is missing", key);
        return "";
    }
    return value;
}

static abi_list trim(const char *start, const char *end) {
    while (start < end && isspace((unsigned char)*start)) {
        start++;
    }
    while (start < end && isspace((unsigned char)end[-1])) {
        end--;
    }
    return (abi_list){start, (size_t)(end - start)};
}

inlet_list inlet_list_option(const char *key) {
    const char *rest = inlet_required_option(key);
    size_t most = (strlen(rest) / 2) + 1;
    const char **items = inlet_arena_alloc(&inlet_lasting_arena, most * sizeof *items);
    size_t count = 0;
    while (*rest) {
        const char *end = rest + strcspn(rest, ",");
        abi_list item = trim(rest, end);
        if (item.count) {
            items[count++] = inlet_arena_copy(&inlet_lasting_arena, item);
        }
        rest = *end ? end + 1 : end;
    }
    if (count == 0) {
        inlet_fail("the option `%s` is empty", key);
    }
    return (inlet_list){items, count};
}
