/* The readers of Python's and C++'s objects. The input is the memory, repeated at every address.
 * Its last two bytes choose the versions, and the read from which on the job has changed it all. */
#include <string.h>

#include "frameworks/python/python_code.h"
#include "frameworks/python/python_modules.h"
#include "frameworks/python/python_values.h"
#include "frameworks/xla/compiles/avals.h"
#include "frameworks/xla/compiles/signatures.h"
#include "frameworks/xla/cxx.h"
#include "support.h"

#define OBJECT 0x10000

struct repeated {
    struct memory memory;
    const uint8_t *data;
    size_t size;
    int reads_left;
};

static bool read_repeated(struct memory *memory, uint64_t address, void *out, size_t size)
{
    struct repeated *repeated = (struct repeated *)memory;
    size_t shift = --repeated->reads_left < 0 ? 8 : 0;

    for (size_t done = 0, part; done < size; done += part) {
        size_t from = (address + done + shift - OBJECT) % repeated->size;

        part = MIN(size - done, repeated->size - from);
        memcpy((char *)out + done, repeated->data + from, part);
    }
    return address >> 47 == 0;
}

static void read_values(const struct objects *objects, const struct python_frame *frame)
{
    struct signature *signature =
        signature_read(objects, &(struct compiling_call){frame, frame, frame});
    g_autoptr(GString) text = g_string_new(NULL);

    signature_free(signature);
    python_describe(objects, text, OBJECT);
    g_assert_true(g_utf8_validate_len(text->str, text->len, NULL));
    python_attribute(objects->memory, objects->python, OBJECT, "a");
    g_free(python_parameter_name(objects, OBJECT, 0));
}

static void read_python(struct memory *memory, unsigned minor)
{
    struct cpython python = {3, minor, .runtime = OBJECT, .interpreters_offset = 8,
                             .threads_offset = 8};
    struct cpython_view view = {0};

    g_assert_true(cpython_view(&python, 0, &view, NULL));

    const struct python_layout *layout = &view.frames;
    struct python_frame frame = {
        .code = OBJECT,
        .fingerprint = PYTHON_FINGERPRINT(memory_word(memory, OBJECT + layout->code_first_line),
                                          memory_word(memory, OBJECT + layout->code_file),
                                          memory_word(memory, OBJECT + layout->code_name),
                                          memory_word(memory, OBJECT + layout->code_lines))};
    struct python_code *code = python_code_read(memory, &view, &frame);
    g_autoptr(GPtrArray) avals G_GNUC_UNUSED = avals_read(memory, &view, OBJECT);

    frame.anchor = OBJECT;
    read_values(&(struct objects){memory, &view}, &frame);
    if (code)
        python_code_line(code, 200);
    python_code_free(code);
    g_free(avals_read_name(memory, &view, OBJECT));
}

static void read_cxx(struct memory *memory, bool libcxx)
{
    g_autoptr(GArray) vector G_GNUC_UNUSED = cxx_read_vector(memory, OBJECT, 1000);
    char text[CXX_MAX_STRING + 1];

    cxx_read_string(memory, libcxx, OBJECT, text);
    protobuf_field_offset(memory, OBJECT, 2);
    protobuf_read_string(memory, libcxx, protobuf_element(memory, OBJECT, 1), text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct repeated repeated = {{read_repeated}, data, size};
    g_autoptr(GString) text = g_string_new(NULL);
    const uint8_t *at = data;
    bool is_number;

    if (size < 64)
        return 0;
    repeated.reads_left = data[size - 2] ? data[size - 2] : INT32_MAX;
    read_python(&repeated.memory, 11 + data[size - 1] % 4);
    read_cxx(&repeated.memory, data[size - 1] & 4);
    while (python_value_append(text, &is_number, &at, data + size))
        g_assert_true(g_utf8_validate_len(text->str, text->len, NULL));
    return 0;
}
