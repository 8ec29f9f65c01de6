/* Opens the file given, from memory, with all its metadata verified and its tensor described. */
#include "tenslate/tenslate.h"
#include "timing.h"

static char message[1 << 16];
static size_t size;

static void open_message(void *user) {
    (void)user;
    tslt_error error;
    tslt_file *file;
    MUST(tslt_file_open_memory(message, size, NULL, NULL, NULL, &file, &error));
    if (tslt_tensor_fault(tslt_file_tensor_at(file, 0)))
        abort();
    tslt_file_close(file);
}

int main(int count, char **arguments) {
    FILE *input = count == 2 ? fopen(arguments[1], "rb") : NULL;
    if (!input)
        return 2;
    size = fread(message, 1, sizeof message, input);
    fclose(input);
    print_best(open_message, NULL, 10000);
    return 0;
}
