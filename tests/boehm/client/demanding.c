/* A program that imports another such function, and links that library. */
#include <gc/gc.h>
#include <stdio.h>

void demand(void);

int main(void) {
  puts("started");
  GC_set_find_leak(0);
  demand();
  return 0;
}
