#include "tests/unit/common/scratch.h"

#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"

int scratch_enter(void **state)
{
    const char *parent = getenv("TMPDIR");
    char *folder = text_format("%s/gantry-test-XXXXXX", parent ? parent : "/tmp");
    *state = folder;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

int scratch_leave(void **state)
{
    struct error err;
    bool ok = chdir("/") == 0 && folder_remove(*state, &err);
    free(*state);
    return ok ? 0 : -1;
}

void scratch_write(const char *path, struct bytes content)
{
    struct error err;
    assert_true(file_replace(path, content, &err));
}

const char *scratch_read(const char *path)
{
    static struct buffer content;
    struct error err;
    content.size = 0;
    assert_true(file_read(path, 1 << 20, &content, &err));
    buffer_add_byte(&content, '\0');
    return (const char *)content.data;
}

void assert_text(struct bytes actual, const char *expected)
{
    if (!actual.data || !bytes_equal(actual, bytes_of(expected)))
        fail_msg("\"%.*s\" is not \"%s\"", BYTES_ARG(actual), expected);
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}
