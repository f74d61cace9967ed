#include "common/settings/reload.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <sys/stat.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/settings/binding.h"
#include "common/settings/value.h"

struct reloader {
    struct settings *settings;
    struct event *hangup;
    callback before;
    callback after;
    void *arg;
};

/* A pipe would block the loop, or seem to have lost every setting, as would a file that an editor
 * has just truncated. */
static bool can_read_again(const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_from_errno(err, errno, "cannot open %s", path);
    return (S_ISREG(status.st_mode) && status.st_size > 0) ||
           error_set(err, "%s is empty, or not a regular file", path);
}

static struct settings *copy_without_values(const struct settings *settings)
{
    struct settings *copy = NEW(struct settings);
    *copy = *settings;
    copy->bindings = allocate_zeroed(settings->count, sizeof *copy->bindings);
    for (size_t i = 0; i < settings->count; i++)
        copy->bindings[i].row = settings->bindings[i].row;
    return copy;
}

static const char *loaded_text(const struct binding *binding)
{
    return binding->loaded && *binding->loaded ? binding->loaded : binding->row->fallback;
}

static void take_change(struct binding *binding, const struct binding *fresh)
{
    const struct setting *row = binding->row;
    if (!(row->flags & SETTING_LIVE)) {
        log_warn("%s has changed, and takes effect at the next start", row->key);
        return;
    }
    free(binding->loaded);
    binding->loaded = text_duplicate(loaded_text(fresh));
    binding->loaded_from = fresh->loaded_from;
    if (binding->source == SOURCE_GROUP) {
        log_warn("%s has changed, and takes effect after 'gantry config unset %s'", row->key,
                 row->key);
        return;
    }
    struct error checked_already;
    INVARIANT(setting_parse(row, bytes_of(fresh->loaded), binding->values, &checked_already));
    binding->source = fresh->loaded_from;
    binding->given = fresh->given;
    log_info("%s is now %s", row->key, row->flags & SETTING_SECRET ? "changed" : binding->loaded);
}

bool settings_reload(struct settings *settings, struct error *err)
{
    if (!settings->path)
        return true;
    struct settings *fresh = copy_without_values(settings);
    bool ok =
        can_read_again(settings->path, err) &&
        settings_load(fresh, settings->path, settings->overrides, settings->override_count, err);
    for (size_t i = 0; ok && i < settings->count; i++)
        if (strcmp(loaded_text(&settings->bindings[i]), loaded_text(&fresh->bindings[i])) != 0)
            take_change(&settings->bindings[i], &fresh->bindings[i]);
    settings_free(fresh);
    return ok;
}

static void on_hangup(evutil_socket_t number, short what, void *arg)
{
    (void)number, (void)what;
    struct reloader *reloader = arg;
    if (reloader->before)
        reloader->before(reloader->arg);
    struct error err;
    if (settings_reload(reloader->settings, &err))
        log_info("reloaded on SIGHUP");
    else
        log_error("the old settings stay in force: %s", err.text);
    if (reloader->after)
        reloader->after(reloader->arg);
}

struct reloader *reloader_new(struct loop *loop, struct settings *settings, callback before,
                              callback after, void *arg)
{
    struct reloader *reloader = NEW(struct reloader);
    *reloader = (struct reloader){settings, NULL, before, after, arg};
    reloader->hangup = evsignal_new(loop_base(loop), SIGHUP, on_hangup, reloader);
    INVARIANT(reloader->hangup);
    event_add(reloader->hangup, NULL);
    return reloader;
}

void reloader_free(struct reloader *reloader)
{
    if (!reloader)
        return;
    event_free(reloader->hangup);
    free(reloader);
}
