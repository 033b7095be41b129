// Text for the host: errors and the log.
#include "internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char *first_error;

static char *format_list(const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t size = length < 0 ? 1 : (size_t)length + 1;
    char *text = inlet_alloc_zeroed(size);
    (void)vsnprintf(text, size, format, arguments);
    return text;
}

// 0 when no valid UTF-8 character starts here.
static size_t character_size(const uint8_t *bytes) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t size = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
    if (size == 0) {
        return 1;
    }
    if (size == 1 || size > 4) {
        return 0;
    }
    uint32_t code = bytes[0] & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return 0;
        }
        code = (code << 6) | (bytes[i] & 0x3FU);
    }
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < smallest[size] || code > 0x10FFFF || surrogate ? 0 : size;
}

// A string that isn't UTF-8 would trap on its way out, and the message would be lost.
static char *format_message(const char *format, va_list arguments) {
    char *message = format_list(format, arguments);
    for (char *at = message; *at;) {
        size_t size = character_size((const uint8_t *)at);
        if (size == 0) {
            *at = '?';
        }
        at += size;
    }
    return message;
}

char *inlet_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

void inlet_fail(const char *format, ...) {
    if (first_error) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    first_error = format_message(format, arguments);
    va_end(arguments);
}

bool inlet_failed(void) {
    return first_error != NULL;
}

const char *inlet_take_error(void) {
    const char *error = first_error;
    first_error = NULL;
    return error;
}

static void write_log(uint32_t level, const char *format, va_list arguments) {
    const char *message = format_message(format, arguments);
    abi_log(level, message, strlen(message));
}

void inlet_retry_may_help(void) {
    abi_retry_may_help();
}

void inlet_info(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_log(ABI_INFO, format, arguments);
    va_end(arguments);
}

void inlet_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_log(ABI_WARNING, format, arguments);
    va_end(arguments);
}

abi_list inlet_lower_string(const char *text) {
    size_t size = strlen(text);
    return (abi_list){inlet_grow(text, size, size), size};
}
