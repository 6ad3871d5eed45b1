/* What keeps an object alive. */
#include "client.h"
/* After the definition of GC_THREADS. */
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>

static char** volatile table;
static size_t offset;

static void hold_in_table(int index, char* object) { table[index] = object + offset; }

static int freed_when_held_in(char** place, size_t displacement) {
  table = place;
  offset = displacement;
  return count_freed(48, hold_in_table);
}

static char** new_table(void) { return GC_malloc(kMany * sizeof(char*)); }

SCENARIO(pointers_into_an_object_or_just_past_it_keep_it) {
  GC_INIT();
  CHECK(freed_when_held_in(new_table(), 0) == 0 && freed_when_held_in(new_table(), 21) == 0);
  CHECK(freed_when_held_in(new_table(), 48) == 0);
}

SCENARIO(without_interior_pointers_only_displacements_and_stacks_count) {
  GC_set_all_interior_pointers(0);
  GC_INIT();
  GC_register_displacement(3);
  CHECK(GC_size(GC_malloc(48)) == 48);
  CHECK(freed_when_held_in(new_table(), 3) == 0 && freed_when_held_in(new_table(), 21) > kMost);
  char* on_stack[kMany] = {NULL};
  CHECK(freed_when_held_in(on_stack, 21) == 0);
  table = NULL;
}

SCENARIO(data_is_a_root_unless_excluded_and_other_memory_when_added) {
  static char* in_data[kMany];
  static char* excluded[kMany];
  GC_INIT();
  GC_exclude_static_roots(excluded, excluded + kMany);
  CHECK(freed_when_held_in(in_data, 0) == 0 && freed_when_held_in(excluded, 0) > kMost);
  char** elsewhere = calloc(kMany, sizeof(char*));
  CHECK(freed_when_held_in(elsewhere, 0) > kMost);
  GC_add_roots(elsewhere, elsewhere + kMany);
  CHECK(freed_when_held_in(elsewhere, 0) == 0);
  GC_remove_roots(elsewhere, elsewhere + kMany);
  CHECK(freed_when_held_in(elsewhere, 0) > kMost);
}

static GC_hidden_pointer hidden[kMany];

static void hold_in_uncollectable(int index, char* object) {
  char** holder = GC_malloc_uncollectable(sizeof(char*));
  *holder = object;
  hidden[index] = GC_HIDE_POINTER(holder);
}

static void hold_in_freed(int index, char* object) {
  hold_in_uncollectable(index, object);
  GC_free(GC_REVEAL_POINTER(hidden[index]));
}

SCENARIO(uncollectable_objects_are_roots_until_freed) {
  GC_INIT();
  CHECK(count_freed(48, hold_in_uncollectable) == 0 && count_freed(48, hold_in_freed) > kMost);
}

__attribute__((noinline)) static void fill(Node** place) { *place = make_list(kMany); }

SCENARIO(the_data_of_a_library_that_is_loaded_late_is_a_root) {
  GC_INIT();
  churn();
  void* plugin = dlopen(PLUGIN, RTLD_NOW);
  CHECK(plugin != NULL);
  Node** root = dlsym(plugin, "plugin_root");
  fill(root);
  churn();
  check_list(*root, kMany);
  dlclose(plugin);
  churn();
}

static GC_push_other_roots_proc earlier;

static void push_table(void) {
  if (earlier != NULL) earlier();
  if (table != NULL) GC_push_all_eager(table, table + kMany);
}

SCENARIO(the_program_may_push_roots_of_its_own) {
  GC_INIT();
  earlier = GC_get_push_other_roots();
  GC_set_push_other_roots(push_table);
  CHECK(freed_when_held_in(calloc(kMany, sizeof(char*)), 0) == 0);
}

/* The system's library needs to be told of a switch of stacks, so this one is the drop-in's own. */
static void run_on_other_stack(void) {
  Node* volatile list = make_list(kMany);
  churn();
  check_list(list, kMany);
}

SCENARIO(only_ours_finds_a_coroutine_that_it_was_not_told_of) {
  enum { kStackBytes = 256 * 1024 };
  GC_INIT();
  Node* volatile list = make_list(kMany);
  void* stacks[] = {mmap(NULL, kStackBytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0),
                    malloc(kStackBytes), GC_malloc_atomic(kStackBytes)};
  for (size_t index = 0; index < 3; ++index) {
    ucontext_t outer;
    ucontext_t inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stacks[index], .ss_size = kStackBytes};
    inner.uc_link = &outer;
    makecontext(&inner, run_on_other_stack, 0);
    swapcontext(&outer, &inner);
  }
  check_list(list, kMany);
  free(stacks[1]);
}

static Node* make_tree(int depth) {
  Node* node = GC_malloc(sizeof(Node));
  if (depth > 0) *node = (Node){make_tree(depth - 1), (uintptr_t)make_tree(depth - 1)};
  return node;
}

static size_t size_of_tree(const Node* node) {
  CHECK((uintptr_t)node != UINTPTR_MAX);
  return node == NULL ? 0 : 1 + size_of_tree(node->next) + size_of_tree((Node*)node->value);
}

SCENARIO(a_heap_that_is_large_enough_to_mark_in_parallel_is_kept_whole) {
  enum { kWide = 100000 };
  GC_INIT();
  GC_start_mark_threads();
  Node* tree = make_tree(18);
  Node* list = make_list(300000);
  Node** wide = GC_malloc(kWide * sizeof(Node*));
  for (size_t index = 0; index < kWide; ++index) wide[index * 7919 % kWide] = make_list(3);
  for (int round = 0; round < 3; ++round) {
    churn();
    make_list(500000);
  }
  CHECK(size_of_tree(tree) == (1 << 19) - 1);
  check_list(list, 300000);
  for (size_t index = 0; index < kWide; ++index) check_list(wide[index], 3);
}
