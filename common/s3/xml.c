#include "common/s3/xml.h"

#include <ctype.h>
#include <expat.h>
#include <limits.h>
#include <time.h>

#include "common/memory.h"

struct walk {
    XML_Parser parser;
    xml_visitor visit;
    void *arg;
    struct buffer path;
    struct buffer text;
};

static const char *as_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return (const char *)buffer->data;
}

static void begin_element(void *arg, const char *name, const char **attributes)
{
    (void)attributes;
    struct walk *walk = arg;
    buffer_add_byte(&walk->path, '/');
    buffer_add(&walk->path, bytes_of(name));
    walk->text.size = 0;
}

static void end_element(void *arg, const char *name)
{
    struct walk *walk = arg;
    walk->visit(walk->arg, as_text(&walk->path) + 1, as_text(&walk->text));
    walk->path.size -= strlen(name) + 1;
    walk->text.size = 0;
}

static void add_text(void *arg, const char *text, int size)
{
    struct walk *walk = arg;
    buffer_add(&walk->text, (struct bytes){(const uint8_t *)text, (size_t)size});
}

/* AWS sends none, and its entities could expand to any size. */
static void refuse_doctype(void *arg, const char *name, const char *system_id,
                           const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    const struct walk *walk = arg;
    XML_StopParser(walk->parser, XML_FALSE);
}

bool xml_walk(struct bytes document, xml_visitor visit, void *arg, struct error *err)
{
    /* S3 keeps a slow answer alive with white space, which may not precede XML's declaration. */
    document = bytes_trim(document);
    struct walk walk = {XML_ParserCreate(NULL), visit, arg};
    INVARIANT(walk.parser && document.size <= INT_MAX);
    XML_SetUserData(walk.parser, &walk);
    XML_SetElementHandler(walk.parser, begin_element, end_element);
    XML_SetCharacterDataHandler(walk.parser, add_text);
    XML_SetStartDoctypeDeclHandler(walk.parser, refuse_doctype);
    bool ok =
        XML_Parse(walk.parser, (const char *)document.data, (int)document.size, XML_TRUE) ||
        error_set(err, "the answer is no XML: %s", XML_ErrorString(XML_GetErrorCode(walk.parser)));
    XML_ParserFree(walk.parser);
    buffer_free(&walk.path);
    buffer_free(&walk.text);
    return ok;
}

struct element_search {
    const char *path;
    char *found;
};

static void keep_if_sought(void *arg, const char *path, const char *text)
{
    struct element_search *search = arg;
    if (!search->found && strcmp(path, search->path) == 0)
        search->found = text_duplicate(text);
}

char *xml_find(struct bytes document, const char *path)
{
    struct element_search search = {path};
    struct error ignored;
    if (xml_walk(document, keep_if_sought, &search, &ignored))
        return search.found;
    free(search.found);
    return NULL;
}

int64_t aws_time_ms(const char *text)
{
    struct tm parts = {0};
    const char *at = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;
    if (!at)
        return -1;
    int64_t time_ms = (int64_t)timegm(&parts) * 1000;
    if (*at == '.')
        for (int unit_ms = 100; isdigit((unsigned char)*++at); unit_ms /= 10)
            time_ms += (*at - '0') * unit_ms;
    struct tm zone = {0};
    return strptime(at, "%z", &zone) ? time_ms - zone.tm_gmtoff * 1000 : time_ms;
}
