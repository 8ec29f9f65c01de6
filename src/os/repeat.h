/* For the files of this folder only. */
#ifndef TSLT_OS_REPEAT_H
#define TSLT_OS_REPEAT_H

#include <errno.h>

/* Makes a call that is negative on failure until no signal interrupts it. Gives 0 or errno. */
#define REPEAT(call)                                                                               \
    __extension__({                                                                                \
        int failure_;                                                                              \
        do                                                                                         \
            failure_ = (call) < 0 ? errno : 0;                                                     \
        while (failure_ == EINTR);                                                                 \
        failure_;                                                                                  \
    })

#endif
