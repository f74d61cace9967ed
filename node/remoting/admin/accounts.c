/* Apache's requests for users and their policies. No answer has a secret. */
#include "node/broker/accounts.h"

#include "common/auth/stored.h"
#include "node/remoting/admin/admin.h"

static struct accounts accounts_of(const struct admin *admin)
{
    return (struct accounts){admin->access, admin->metadata->shared};
}

/* The account in "User:NAME". False after it has answered. */
static bool need_subject(struct request *request, struct bytes subject, struct bytes *name)
{
    struct bytes type = NO_BYTES;
    *name = subject;
    bytes_split(name, ':', &type);
    if (bytes_equal_ignoring_case(type, BYTES("User")) && name->size)
        return true;
    reply_error(request, RES_INVALID_PARAMETER, "the subject must be " SUBJECT_PREFIX "NAME");
    return false;
}

static void handle_put_user(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct json *document = need_json_body(request);
    if (!document)
        return;
    request = request_keep(request);
    struct accounts accounts = accounts_of(admin);
    struct caller caller = caller_of(admin->remoting, request);
    struct bytes name = frame_field(&request->frame, "username");
    struct refusal refusal;
    bool ok = request->type->code == REQ_AUTH_CREATE_USER
                  ? accounts_create(&accounts, &caller, name, document, &refusal)
                  : accounts_update(&accounts, &caller, name, document, &refusal);
    json_free(document);
    shared_finish(accounts.shared, ok, &refusal, reply_with_status, request);
}

static void handle_delete_user(void *module, struct request *request)
{
    const struct admin *admin = module;
    request = request_keep(request);
    struct accounts accounts = accounts_of(admin);
    struct caller caller = caller_of(admin->remoting, request);
    struct refusal refusal;
    bool ok =
        accounts_delete(&accounts, &caller, frame_field(&request->frame, "username"), &refusal);
    shared_finish(accounts.shared, ok, &refusal, reply_with_status, request);
}

static void handle_put_acl(void *module, struct request *request)
{
    const struct admin *admin = module;
    const struct json *acl = need_json_body(request);
    if (!acl)
        return;
    request = request_keep(request);
    struct accounts accounts = accounts_of(admin);
    struct caller caller = caller_of(admin->remoting, request);
    struct bytes subject = json_text_field(acl, "subject"), name;
    struct refusal refusal;
    if (need_subject(request, subject.size ? subject : frame_field(&request->frame, "subject"),
                     &name)) {
        bool ok = accounts_add_rights(&accounts, &caller, name, acl, &refusal);
        shared_finish(accounts.shared, ok, &refusal, reply_with_status, request);
    }
    json_free(acl);
}

static void handle_delete_acl(void *module, struct request *request)
{
    const struct admin *admin = module;
    request = request_keep(request);
    const struct frame *frame = &request->frame;
    struct accounts accounts = accounts_of(admin);
    struct caller caller = caller_of(admin->remoting, request);
    struct bytes name;
    struct refusal refusal;
    if (!need_subject(request, frame_field(frame, "subject"), &name))
        return;
    bool ok = accounts_remove_rights(&accounts, &caller, name, frame_field(frame, "policyType"),
                                     frame_field(frame, "resource"), &refusal);
    shared_finish(accounts.shared, ok, &refusal, reply_with_status, request);
}

struct account_listing {
    const struct access *access;
    const struct definitions *definitions;
    struct bytes name_filter;
    struct bytes resource_filter;
    struct buffer body;
};

static struct account_listing listing_of(const struct admin *admin)
{
    return (struct account_listing){admin->access, shared_table(admin->metadata->shared)};
}

static bool contains(struct bytes text, struct bytes part)
{
    return part.size == 0 || memmem(text.data, text.size, part.data, part.size);
}

/* The member "source" is ours. */
static void write_user(struct account_listing *listing, struct bytes name, const struct user *user,
                       const char *source)
{
    if (!contains(name, listing->name_filter))
        return;
    json_open_object(&listing->body);
    json_put_text_field(&listing->body, "username", name);
    user_put_fields(user, &listing->body);
    json_put_text_field(&listing->body, "source", bytes_of(source));
    json_close_object(&listing->body);
}

static void write_configured(void *arg, const struct account *account)
{
    struct account_listing *listing = arg;
    struct bytes name = bytes_of(account->name);
    if (!account->is_initial || !definitions_get(listing->definitions, DEFINED_ACCOUNT, name).data)
        write_user(listing, name, &(struct user){.is_super = account->admin},
                   account->in_settings ? "settings" : "file");
}

static void write_managed(void *arg, const struct definition *definition)
{
    struct account_listing *listing = arg;
    const struct account *configured = access_configured(listing->access, definition->name);
    if (configured && !configured->is_initial)
        return;
    struct error unused;
    struct user user = {0};
    struct parts parts = {0};
    if (stored_user_read(definition->value, &parts, &user, &unused))
        write_user(listing, definition->name, &user, "cluster");
    parts_free(&parts);
}

/* As from Apache, success without a body says that there is none. */
static void handle_get_user(void *module, struct request *request)
{
    struct account_listing listing = listing_of(module);
    struct field_reader reader = {&request->frame};
    struct bytes name = need_text(&reader, "username");
    if (reply_if_bad_fields(request, &reader))
        return;
    const struct account *configured = access_configured(listing.access, name);
    const struct definition *managed = definitions_find(listing.definitions, DEFINED_ACCOUNT, name);
    if (configured)
        write_configured(&listing, configured);
    if (managed && managed->value.data)
        write_managed(&listing, managed);
    reply_document(request, &listing.body);
}

static void handle_list_users(void *module, struct request *request)
{
    struct account_listing listing = listing_of(module);
    listing.name_filter = frame_field(&request->frame, "filter");
    json_open_array(&listing.body);
    access_each_configured(listing.access, write_configured, &listing);
    definitions_each(listing.definitions, DEFINED_ACCOUNT, write_managed, &listing);
    json_close_array(&listing.body);
    reply_document(request, &listing.body);
}

static void write_policy(void *arg, const struct definition *definition)
{
    struct account_listing *listing = arg;
    struct buffer subject = {0};
    buffer_printf(&subject, SUBJECT_PREFIX "%.*s", BYTES_ARG(definition->name));
    bool is_wanted = contains(buffer_bytes(&subject), listing->name_filter);
    buffer_free(&subject);
    if (!is_wanted)
        return;
    (void)policy_write(access_policy(listing->access, definition->name), definition->name,
                       listing->resource_filter, &listing->body);
}

static void handle_get_acl(void *module, struct request *request)
{
    struct account_listing listing = listing_of(module);
    struct bytes name;
    if (!need_subject(request, frame_field(&request->frame, "subject"), &name))
        return;
    (void)policy_write(access_policy(listing.access, name), name, NO_BYTES, &listing.body);
    reply_document(request, &listing.body);
}

static void handle_list_acls(void *module, struct request *request)
{
    struct account_listing listing = listing_of(module);
    listing.name_filter = frame_field(&request->frame, "subjectFilter");
    listing.resource_filter = frame_field(&request->frame, "resourceFilter");
    json_open_array(&listing.body);
    definitions_each(listing.definitions, DEFINED_POLICY, write_policy, &listing);
    json_close_array(&listing.body);
    reply_document(request, &listing.body);
}

/* mqadmin sends each change to slaves too, and gives up at the first refusal. */
#define CHANGES (REQUEST_WRITES | REQUEST_ALWAYS_FORWARDED)

const struct request_type account_requests[] = {
    {REQ_AUTH_CREATE_USER, "create account", NEEDS_ADMIN, CHANGES, handle_put_user},
    {REQ_AUTH_UPDATE_USER, "update account", NEEDS_ADMIN, CHANGES, handle_put_user},
    {REQ_AUTH_DELETE_USER, "delete account", NEEDS_ADMIN, CHANGES, handle_delete_user},
    {REQ_AUTH_GET_USER, "get account", NEEDS_ADMIN_READ, 0, handle_get_user},
    {REQ_AUTH_LIST_USER, "list accounts", NEEDS_ADMIN_READ, 0, handle_list_users},
    {REQ_AUTH_CREATE_ACL, "put rights", NEEDS_ADMIN, CHANGES, handle_put_acl},
    {REQ_AUTH_UPDATE_ACL, "put rights", NEEDS_ADMIN, CHANGES, handle_put_acl},
    {REQ_AUTH_DELETE_ACL, "delete rights", NEEDS_ADMIN, CHANGES, handle_delete_acl},
    {REQ_AUTH_GET_ACL, "get rights", NEEDS_ADMIN_READ, 0, handle_get_acl},
    {REQ_AUTH_LIST_ACL, "list rights", NEEDS_ADMIN_READ, 0, handle_list_acls},
    {0},
};
