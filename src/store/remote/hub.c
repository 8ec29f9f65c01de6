#include "store/remote/hub.h"

#include "base/context.h"
#include "base/text.h"
#include "os/os.h"
#include "store/remote/settings.h"
#include "store/remote/url.h"

#include <strings.h>

#define DEFAULT_ENDPOINT "https://huggingface.co"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* ---- Settings ---- */

static bool is_on(const char *name) {
    static const char *const words[] = {"1", "ON", "YES", "TRUE"};
    for (size_t i = 0; i < TSLT_COUNT(words); i++)
        if (strcasecmp(tslt_setting(name, ""), words[i]) == 0)
            return true;
    return false;
}

/* The path in the variable, or else `name` in `folder`. NULL if memory runs out. */
static const char *path_setting(tslt_arena *arena, const char *variable, const char *folder,
                                const char *name) {
    const char *value = tslt_setting(variable, NULL), *home = tslt_setting("HOME", NULL);
    if (!value)
        return folder ? tslt_arena_printf(arena, "%s/%s", folder, name).data : NULL;
    bool is_at_home = home && value[0] == '~' && (!value[1] || value[1] == '/');
    return tslt_arena_printf(arena, "%s%s", is_at_home ? home : "", value + is_at_home).data;
}

/* Empty if the file cannot be read. */
static tslt_status read_line(tslt_arena *arena, const char *path, const char **out,
                             tslt_error *error) {
    TSLT_NEED(path, error);
    const tslt_source *file;
    tslt_status status = tslt_source_open(arena, path, TSLT_SOURCE_REGULAR, &file, NULL);
    TSLT_NEED(status != TSLT_ERROR_MEMORY, error);
    tslt_string text = status == TSLT_OK ? tslt_trimmed(file->head) : TSLT_LITERAL("");
    TSLT_NEED(*out = tslt_arena_string(arena, text).data, error);
    return TSLT_OK;
}

static tslt_status find_token(tslt_arena *arena, const char *home, const char **out,
                              tslt_error *error) {
    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return TSLT_OK;
    const char *given = tslt_setting("HF_TOKEN", tslt_setting("HUGGING_FACE_HUB_TOKEN", ""));
    const char *token = tslt_arena_string(arena, tslt_trimmed(tslt_string_of(given))).data;
    TSLT_NEED(token, error);
    if (!*token)
        TSLT_TRY(
            read_line(arena, path_setting(arena, "HF_TOKEN_PATH", home, "token"), &token, error));
    if (strpbrk(token, "\r\n"))
        return tslt_fail_argument(error, "the Hub's token has a line break in it; set it again");
    *out = *token ? token : NULL;
    return TSLT_OK;
}

static tslt_status read_settings(tslt_arena *arena, tslt_repository *self, tslt_error *error) {
    const char *user = tslt_setting("HOME", "/nonexistent");
    const char *home = path_setting(
        arena, "HF_HOME", path_setting(arena, "XDG_CACHE_HOME", user, ".cache"), "huggingface");
    const char *cache = path_setting(
        arena, tslt_setting("HF_HUB_CACHE", NULL) ? "HF_HUB_CACHE" : "HUGGINGFACE_HUB_CACHE", home,
        "hub");
    TSLT_NEED(home && cache, error);
    const char *slash = strchr(self->id, '/');
    const char *folder = tslt_arena_printf(arena, "%s/%s--%.*s--%s", cache, self->kind,
                                           (int)(slash - self->id), self->id, slash + 1)
                             .data;
    TSLT_NEED(folder, error);
    self->cache = tslt_os_kind_at(folder) ? folder : NULL;
    self->is_offline =
        is_on(tslt_setting("HF_HUB_OFFLINE", NULL) ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE");
    return find_token(arena, home, &self->credentials.token, error);
}

static const char *endpoint(tslt_arena *arena) {
    tslt_string text = tslt_string_of(tslt_setting("HF_ENDPOINT", DEFAULT_ENDPOINT));
    while (tslt_string_ends(text, "/"))
        text.size--;
    return tslt_arena_string(arena, text).data;
}

/* ---- Addresses ---- */

static bool skip(const char **at, const char *word) {
    bool is_there = strncmp(*at, word, strlen(word)) == 0;
    *at += is_there ? strlen(word) : 0;
    return is_there;
}

static bool skip_name(const char **at) {
    tslt_string name = {*at, strspn(*at, NAME_LETTERS)};
    *at += name.size;
    return name.size && name.data[0] != '.';
}

static tslt_string take_revision(const char **at) {
    const char *first = *at;
    if (!skip(at, "refs/pr/"))
        skip(at, "refs/convert/");
    *at += strcspn(*at, "/");
    return (tslt_string){first, (size_t)(*at - first)};
}

static bool is_plain(tslt_arena *arena, const char *path, bool *has_memory) {
    const char *plain = tslt_url_plain_path(arena, path);
    *has_memory &= plain != NULL;
    return plain && strcmp(plain, path) == 0;
}

static const char *prefix_of(const tslt_repository *self) {
    return self->kind[0] == 'd' ? "datasets/" : self->kind[0] == 's' ? "spaces/" : "";
}

static const char *address_at(tslt_arena *arena, const tslt_repository *self, const char *revision,
                              const char *path) {
    const char *encoded = tslt_url_encode(arena, revision, "");
    return encoded ? tslt_arena_printf(arena, "hf://%s%s%s%s%s%s", prefix_of(self), self->id,
                                       *revision ? "@" : "", encoded, *path ? "/" : "", path)
                         .data
                   : NULL;
}

/* `text` follows "hf://" or the endpoint. Leaves the id NULL if it has another form. */
static tslt_status parse_place(tslt_arena *arena, const char *text, bool is_url,
                               tslt_repository *out, const char **path, tslt_error *error) {
    out->kind = skip(&text, "datasets/") ? "datasets"
                : skip(&text, "spaces/") ? "spaces"
                                         : "models";
    if (!is_url && out->kind[0] == 'm')
        skip(&text, "models/");
    const char *at = text;
    if (!skip_name(&at) || !skip(&at, "/") || !skip_name(&at))
        return TSLT_OK;
    tslt_string id = {text, (size_t)(at - text)};
    bool has_revision = is_url
                            ? skip(&at, "/resolve/") || skip(&at, "/blob/") || skip(&at, "/tree/")
                            : skip(&at, "@");
    tslt_string revision = has_revision ? take_revision(&at) : TSLT_LITERAL("main");
    if ((is_url && !has_revision) || !revision.size || (*at && !skip(&at, "/")))
        return TSLT_OK;
    tslt_string rest = tslt_string_of(at);
    while (tslt_string_ends(rest, "/"))
        rest.size--;
    out->revision = tslt_url_decode(arena, revision);
    *path = is_url ? tslt_url_decode(arena, rest) : tslt_arena_string(arena, rest).data;
    bool has_memory = out->revision && *path;
    if (has_memory && is_plain(arena, out->revision, &has_memory) &&
        is_plain(arena, *path, &has_memory)) {
        TSLT_NEED(out->id = tslt_arena_string(arena, id).data, error);
        TSLT_NEED(out->name = address_at(arena, out, has_revision ? out->revision : "", ""), error);
    }
    TSLT_NEED(has_memory, error);
    return TSLT_OK;
}

tslt_status tslt_hub_parse(tslt_arena *arena, const char *address, tslt_repository **out,
                           const char **path, tslt_error *error) {
    *out = NULL;
    tslt_repository *self = TSLT_NEW(arena, tslt_repository);
    TSLT_NEED(self && (self->credentials.endpoint = endpoint(arena)), error);
    bool is_url = strncasecmp(address, "hf://", 5) != 0;
    const char *text = is_url ? address : address + 5;
    if (is_url && !(skip(&text, self->credentials.endpoint) && skip(&text, "/")))
        return TSLT_OK;
    text = tslt_arena_string(arena, (tslt_string){text, strcspn(text, is_url ? "?#" : "")}).data;
    TSLT_NEED(text, error);
    TSLT_TRY(parse_place(arena, text, is_url, self, path, error));
    if (!self->id)
        return is_url ? TSLT_OK
                      : tslt_fail_argument(
                            error,
                            "an address of the Hub has the form hf://OWNER/NAME[@REVISION][/PATH]");
    if (tslt_is_commit(self->revision))
        memcpy(self->commit, self->revision, sizeof self->commit);
    *out = self;
    return read_settings(arena, self, error);
}

const char *tslt_hub_address(tslt_arena *arena, const tslt_repository *self, const char *path) {
    return address_at(arena, self, self->commit[0] ? self->commit : self->revision, path);
}

const char *tslt_hub_file_url(tslt_arena *arena, const tslt_repository *self, const char *path) {
    const char *revision =
        tslt_url_encode(arena, self->commit[0] ? self->commit : self->revision, "");
    path = tslt_url_encode(arena, path, "/");
    return revision && path
               ? tslt_arena_printf(arena, "%s/%s%s/resolve/%s/%s", self->credentials.endpoint,
                                   prefix_of(self), self->id, revision, path)
                     .data
               : NULL;
}

/* ---- The cache ---- */

const char *tslt_hub_cached_path(tslt_arena *arena, const tslt_repository *self, const char *path) {
    return tslt_arena_printf(arena, "%s/snapshots/%s/%s", self->cache, self->commit, path).data;
}

tslt_status tslt_hub_fail_offline(tslt_error *error) {
    return tslt_fail_network(error, ENOENT,
                             "this is not in the cache, and the Hub is off by HF_HUB_OFFLINE or "
                             "cannot be reached");
}

tslt_status tslt_hub_go_offline(tslt_arena *arena, tslt_repository *self, const tslt_error *reason,
                                tslt_error *error) {
    const char *commit = self->commit;
    if (self->cache && !*commit)
        TSLT_TRY(read_line(arena,
                           tslt_arena_printf(arena, "%s/refs/%s", self->cache, self->revision).data,
                           &commit, error));
    if (!self->cache || !tslt_is_commit(commit))
        return reason ? tslt_pass(reason->status, reason, error) : tslt_hub_fail_offline(error);
    if (reason)
        tslt_note("%s is read from the cache, as %s", self->name, reason->cause);
    memmove(self->commit, commit, sizeof self->commit);
    self->is_offline = true;
    return TSLT_OK;
}
