// Keys and values that the host stores with each checkpoint.
#include "internal.h"

#include <string.h>

inlet_value inlet_state_get(const char *key) {
    abi_optional_list found;
    abi_state_get(key, strlen(key), &found);
    return found.is_some ? inlet_binary(found.list.items, found.list.count)
                         : inlet_null_of(INLET_BINARY);
}

void inlet_state_set(const char *key, const void *bytes, size_t size) {
    abi_state_set(key, strlen(key), bytes, size);
}

void inlet_state_delete(const char *key) {
    abi_state_delete(key, strlen(key));
}
