/* Writing the zip archive of torch.save. */
#ifndef TSLT_FORMATS_TORCH_WRITE_H
#define TSLT_FORMATS_TORCH_WRITE_H

#include "formats/torch/torch.h"
#include "wire/pickle/write.h"

typedef struct tslt_torch_writer {
    tslt_pickle_maker maker;
    TSLT_LIST(tslt_blob) storages; /* each goes by its index */
    tslt_map ties;                 /* from the identity of a tensor to its place in `tied` */
    tslt_pickle_values tied;       /* persistent ids */
    tslt_map global_names;
    tslt_pickle_values globals;
} tslt_torch_writer;

/* Text that is equal for two resolved tensors only if they are one: the same view of the same
 * bytes, or the same cast of that. Equal values are not enough, since PyTorch changes tensors in
 * place. It is empty for a tensor that cannot be tied, and has no `data` if memory runs out. */
tslt_string tslt_torch_identity(tslt_arena *arena, const tslt_tensor *tensor);

/* Each is made once. */
const tslt_pickle_value *tslt_torch_global(tslt_torch_writer *writer, const char *name);

/* Adds a storage of `count` elements, and gives its persistent id. */
const tslt_pickle_value *tslt_torch_add_storage(tslt_torch_writer *writer,
                                                const tslt_pickle_value *storage_class,
                                                const tslt_pickle_value *device, uint64_t count,
                                                tslt_blob bytes);

/* The call that rebuilds a resolved tensor, whose storages it adds. */
tslt_status tslt_torch_make_tensor(tslt_torch_writer *writer, const tslt_tensor *tensor,
                                   bool requires_grad, tslt_pickle_value **out, tslt_error *error);

/* The value of one key of the metadata. */
tslt_status tslt_torch_make_plain(tslt_pickle_maker *maker, const tslt_contents *contents,
                                  size_t index, tslt_pickle_value **out, tslt_error *error);

/* An OrderedDict of these entries, with these attributes or NULL. */
tslt_pickle_value *tslt_torch_make_ordered(tslt_torch_writer *writer, tslt_pickle_value *entries,
                                           const tslt_pickle_value *attributes);

/* Writes the pickle, the storages, and the members of `kept` that are neither. It may be NULL. */
tslt_status tslt_torch_write_archive(tslt_torch_writer *writer, tslt_blob pickle,
                                     const tslt_torch_container *kept, tslt_output *output,
                                     tslt_error *error);

/* The format's hooks. */
tslt_status tslt_torch_write(const tslt_contents *contents, const tslt_options *options,
                             tslt_output *output, tslt_error *error);
bool tslt_torch_keeps_nesting(const tslt_contents *contents);

/* Writes the input's own pickle again, with the changes that `contents` has. */
tslt_status tslt_torch_rewrite(const tslt_contents *contents, tslt_output *output,
                               tslt_error *error);

#endif
