/* A library that imports a function that the drop-in does not have. */
#include <gc/gc.h>

void demand(void) { GC_enable_incremental(); }
