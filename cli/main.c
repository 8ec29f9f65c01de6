#include "tenslate/tenslate.h"

#include <stdio.h>

int main(void) {
    return puts(tslt_version()) < 0;
}
