/* Finalizers and disappearing links. */
#include "client.h"

typedef void (*Register)(void*, GC_finalization_proc, void*, GC_finalization_proc*, void**);

static int finalized[2];

static void count(void* object, void* which) {
  (void)object;
  ++finalized[(uintptr_t)which];
}

/* In each pair the first refers to the second, or else to itself. */
__attribute__((noinline)) static void make_pairs(Register add, bool to_self) {
  finalized[0] = finalized[1] = 0;
  GC_disable();
  for (int index = 0; index < kMany; ++index) {
    Node* first = GC_malloc(sizeof(Node));
    first->next = to_self ? first : GC_malloc(sizeof(Node));
    add(first, count, (void*)0, NULL, NULL);
    if (!to_self) add(first->next, count, (void*)1, NULL, NULL);
  }
  GC_enable();
}

SCENARIO(ordered_finalizers_wait_for_those_that_refer_to_them) {
  GC_INIT();
  make_pairs(GC_register_finalizer, false);
  GC_gcollect();
  CHECK(finalized[0] > kMost && finalized[1] == 0);
  GC_gcollect();
  CHECK(finalized[1] > kMost && finalized[1] <= finalized[0] && finalized[0] <= kMany);
}

SCENARIO(unordered_finalizers_run_together) {
  GC_INIT();
  make_pairs(GC_register_finalizer_no_order, false);
  GC_gcollect();
  CHECK(finalized[0] > kMost && finalized[1] > kMost);
}

SCENARIO(a_reference_to_itself_holds_a_finalizer_back_unless_ignored) {
  GC_INIT();
  GC_set_warn_proc(GC_ignore_warn_proc);
  make_pairs(GC_register_finalizer, true);
  churn();
  CHECK(finalized[0] == 0);
  make_pairs(GC_register_finalizer_ignore_self, true);
  churn();
  CHECK(finalized[0] > kMost);
}

static void replace_and_remove(int index, char* object) {
  GC_finalization_proc function = count;
  void* data = object;
  GC_register_finalizer(object, count, (void*)0, &function, &data);
  CHECK(function == NULL && data == NULL);
  GC_register_finalizer(object, index % 2 == 0 ? count : NULL, (void*)1, &function, &data);
  CHECK(function == count);
}

SCENARIO(a_finalizer_can_be_replaced_or_removed) {
  GC_INIT();
  CHECK(count_freed(32, replace_and_remove) > kMost);
  CHECK(finalized[0] == 0 && finalized[1] > kMost / 2 && finalized[1] <= kMany / 2);
}

static Node* revived[kMany];
static int revived_count;
static int notified;

static void revive(void* object, void* data) {
  check_list(object, 10);
  check_list(data, 5);
  revived[revived_count++] = object;
  make_list(100);
}

static void notify(void) { ++notified; }

SCENARIO(finalizers_on_demand_get_whole_objects_and_may_keep_them) {
  void** short_links = calloc(kMany, sizeof(void*));
  void** long_links = calloc(kMany, sizeof(void*));
  GC_set_finalize_on_demand(1);
  GC_set_java_finalization(1);
  GC_INIT();
  GC_set_finalizer_notifier(notify);
  for (int index = 0; index < kMany; ++index) {
    Node* list = short_links[index] = long_links[index] = make_list(10);
    GC_register_finalizer_no_order(list, revive, make_list(5), NULL, NULL);
    GC_general_register_disappearing_link(&short_links[index], list);
    GC_register_long_link(&long_links[index], list);
  }
  churn();
  CHECK(revived_count == 0 && notified > 0 && GC_should_invoke_finalizers());
  CHECK(GC_invoke_finalizers() > kMost);
  churn();
  int cleared = 0;
  for (int index = 0; index < kMany; ++index) {
    cleared += short_links[index] == NULL;
    CHECK(long_links[index] != NULL);
  }
  CHECK(cleared >= revived_count);
  for (int index = 0; index < revived_count; ++index) check_list(revived[index], 10);
  memset(revived, 0, sizeof revived);
  churn();
  cleared = 0;
  for (int index = 0; index < kMany; ++index) cleared += long_links[index] == NULL;
  CHECK(cleared > kMost);
}

SCENARIO(links_can_be_moved_and_unregistered) {
  void** links = calloc(3 * kMany, sizeof(void*));
  GC_INIT();
  for (void** link = links; link < links + 3 * kMany; link += 3) {
    void* object = link[0] = link[1] = link[2] = GC_malloc(32);
    CHECK(GC_general_register_disappearing_link(link, object) == GC_SUCCESS);
    CHECK(GC_general_register_disappearing_link(link, object) == GC_DUPLICATE);
    CHECK(GC_general_register_disappearing_link(link + 2, object) == GC_SUCCESS);
    CHECK(GC_move_disappearing_link(link, link + 2) == GC_DUPLICATE);
    CHECK(GC_move_disappearing_link(link, link) == GC_SUCCESS);
    CHECK(GC_move_disappearing_link(link, link + 1) == GC_SUCCESS);
    CHECK(GC_move_disappearing_link(link, link + 1) == GC_NOT_FOUND);
    CHECK(GC_unregister_disappearing_link(link + 2) && !GC_unregister_disappearing_link(link + 2));
    GC_reachable_here(object);
  }
  churn();
  int cleared = 0;
  for (void** link = links; link < links + 3 * kMany; link += 3) {
    CHECK(link[0] != NULL && link[2] != NULL);
    cleared += link[1] == NULL;
  }
  CHECK(cleared > kMost);
}

SCENARIO(a_link_goes_with_the_object_that_holds_it) {
  static GC_hidden_pointer holders[kMany];
  GC_INIT();
  void* target = GC_malloc(32);
  for (int index = 0; index < kMany; ++index) {
    void** holder = GC_malloc_atomic(32);
    holders[index] = GC_HIDE_POINTER(holder);
    GC_general_register_disappearing_link(holder, target);
  }
  churn();
  int gone = 0;
  for (int index = 0; index < kMany; ++index) {
    gone += !GC_unregister_disappearing_link(GC_REVEAL_POINTER(holders[index]));
  }
  CHECK(gone > kMost);
  GC_reachable_here(target);
}
