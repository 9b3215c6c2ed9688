#include "frameworks/xla/probing/jaxlib_version.h"

#include <string.h>

#include "frameworks/python/python_modules.h"
#include "target/process.h"

#define MAX_FILE_SIZE 65536
#define MAX_LENGTH 40

static char *take_version(const char *text)
{
    return g_ascii_isdigit(*text)
               ? g_strndup(text, MIN(strspn(text, G_CSET_DIGITS G_CSET_a_2_z ".+"), MAX_LENGTH))
               : NULL;
}

static char *read_from_memory(pid_t pid, const struct cpython_view *python)
{
    struct process_memory own = process_memory(pid);
    struct memory *memory = &own.memory;
    uint64_t globals = python_module_globals(memory, python, "jaxlib.version");
    uint64_t version = globals ? python_dict_get(memory, python, globals, "__version__") : 0;
    char text[MAX_LENGTH + 1] = "";

    if (python_has_type(memory, python, version, "str"))
        memory_read_some(memory, version + python->objects.str_ascii_data, text, MAX_LENGTH);
    return take_version(text);
}

static char *read_from_file(pid_t pid, const struct mapping *mapping)
{
    static const char *const labels[] = {"\n_release_version: str = '", "\n_version = \""};
    g_autofree char *folder = g_path_get_dirname(mapping->path);
    g_autofree char *path = g_build_filename(folder, "version.py", NULL);
    g_autofree char *source = process_read_file(pid, path, MAX_FILE_SIZE);

    for (size_t i = 0; source && i < G_N_ELEMENTS(labels); i++)
        if (strstr(source, labels[i]))
            return take_version(strstr(source, labels[i]) + strlen(labels[i]));
    return NULL;
}

char *jaxlib_version_read(pid_t pid, const struct mapping *mapping,
                          const struct cpython_view *python)
{
    char *version = read_from_memory(pid, python);

    if (!version && !mapping->is_deleted)
        version = read_from_file(pid, mapping);
    return version ? version : g_strdup("(unknown version)");
}
