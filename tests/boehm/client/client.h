/* Scenarios that hold on any library with libgc's documented behaviour. A conservative collector
 * may keep any one object, so they make many, and expect most of the dead ones to go. */
#pragma once

#define GC_THREADS
#include <gc/gc.h>
#include <gc/gc_mark.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMany = 1000, kMost = 900, kMiB = 1 << 20 };

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
_Noreturn void fail(const char* file, int line, const char* condition);

void add_scenario(const char* name, void (*run)(void));
#define SCENARIO(name)                                                                     \
  static void name(void);                                                                  \
  __attribute__((constructor)) static void add_##name(void) { add_scenario(#name, name); } \
  static void name(void)

typedef struct Node {
  struct Node* next;
  uintptr_t value;
} Node;

Node* make_list(size_t length);
void check_list(const Node* list, size_t length);
/* Collects, and then overwrites the small objects that were freed. */
void churn(void);

/* Makes kMany objects, hands each to `hold`, churns, and returns how many were freed. */
int count_freed(size_t bytes, void (*hold)(int index, char* object));
