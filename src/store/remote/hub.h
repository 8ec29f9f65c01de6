/* The Hugging Face Hub: its addresses, and huggingface_hub's settings and cache. */
#ifndef TSLT_STORE_REMOTE_HUB_H
#define TSLT_STORE_REMOTE_HUB_H

#include "store/remote/http.h"
#include "store/store.h"

/* One revision of one repository. */
typedef struct tslt_repository {
    tslt_credentials credentials;
    const char *kind;     /* "models", "datasets" or "spaces" */
    const char *id;       /* OWNER/NAME */
    const char *revision; /* as given */
    char commit[41];      /* empty until it is known; then all requests name it */
    const char *name;     /* hf://OWNER/NAME, as the user would write it */
    const char *cache;    /* its folder in the cache, or NULL if it has none */
    bool is_offline;      /* by the setting, or since the Hub did not answer */
} tslt_repository;

/* Reads an hf:// address, or the URL of a file or folder at the Hub's endpoint. `*out` is NULL for
 * any other URL. `*path` is inside the repository, and may be empty. */
tslt_status tslt_hub_parse(tslt_arena *arena, const char *address, tslt_repository **out,
                           const char **path, tslt_error *error);

/* These give NULL if memory runs out. */
const char *tslt_hub_file_url(tslt_arena *arena, const tslt_repository *repository,
                              const char *path);
/* The address of `path` at the commit, if that is known. */
const char *tslt_hub_address(tslt_arena *arena, const tslt_repository *repository,
                             const char *path);
/* Where the cache would have `path`. The repository has a cache and a commit. */
const char *tslt_hub_cached_path(tslt_arena *arena, const tslt_repository *repository,
                                 const char *path);

/* Learns the commit from the cache instead of the Hub. `reason` is the Hub's failure, which is
 * passed on if the cache lacks the revision; or NULL when offline. */
tslt_status tslt_hub_go_offline(tslt_arena *arena, tslt_repository *repository,
                                const tslt_error *reason, tslt_error *error);

tslt_status tslt_hub_fail_offline(tslt_error *error);

/* `folder` is empty or ends in a slash. One that is not there is ENOENT. */
tslt_status tslt_hub_list(tslt_arena *arena, tslt_repository *repository, const char *folder,
                          tslt_store_entries *out, tslt_error *error);

#endif
