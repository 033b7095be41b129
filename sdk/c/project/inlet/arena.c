// Memory that's taken in pieces and freed all at once.
#include "internal.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16, SMALLEST_BLOCK = 4096, LARGEST_SHARED_BLOCK = 256 * 1024 };

struct inlet_block {
    struct inlet_block *older;
    _Alignas(ALIGNMENT) char bytes[];
};

inlet_arena inlet_call_arena;
inlet_arena inlet_lasting_arena;

void *inlet_alloc_or_abort(size_t size) {
    void *memory = malloc(size);
    // With no message: the host may be asking, and then it can't be called.
    if (!memory) {
        abort();
    }
    return memory;
}

static char *add_block(inlet_arena *arena, size_t size) {
    struct inlet_block *block = inlet_alloc_or_abort(sizeof *block + size);
    block->older = arena->newest;
    arena->newest = block;
    arena->total += size;
    return block->bytes;
}

void *inlet_arena_alloc(inlet_arena *arena, size_t size) {
    if (size > PTRDIFF_MAX) {
        abort();
    }
    size = size ? (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    if (size > arena->room) {
        size_t block = SMALLEST_BLOCK;
        while (block < arena->total && block < LARGEST_SHARED_BLOCK) {
            block *= 2;
        }
        if (size > block / 4) {
            return add_block(arena, size);
        }
        // Some allocators round up to a power of two, after adding their own header.
        arena->room = block - ((size_t)4 * ALIGNMENT);
        arena->next = add_block(arena, arena->room);
    }
    char *memory = arena->next;
    arena->next += size;
    arena->room -= size;
    return memory;
}

void *inlet_arena_copy(inlet_arena *arena, abi_list bytes) {
    char *copy = inlet_arena_alloc(arena, bytes.count + 1);
    if (bytes.count) {
        memcpy(copy, bytes.items, bytes.count);
    }
    copy[bytes.count] = 0;
    return copy;
}

void inlet_arena_free(inlet_arena *arena) {
    while (arena->newest) {
        struct inlet_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    *arena = (inlet_arena){0};
}

void *inlet_alloc(size_t size) {
    return inlet_arena_alloc(&inlet_call_arena, size);
}

void *inlet_alloc_zeroed(size_t size) {
    return memset(inlet_alloc(size), 0, size);
}

void *inlet_grow(const void *old, size_t old_size, size_t size) {
    void *memory = inlet_alloc(size);
    return old && old_size ? memcpy(memory, old, old_size) : memory;
}
