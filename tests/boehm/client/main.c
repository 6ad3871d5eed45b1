/* Usage: libgc_client [SCENARIO]. Without one, it lists them. */
#include "client.h"

static struct {
  const char* name;
  void (*run)(void);
} scenarios[64];
static int scenario_count;

void add_scenario(const char* name, void (*run)(void)) {
  scenarios[scenario_count].name = name;
  scenarios[scenario_count++].run = run;
}

void fail(const char* file, int line, const char* condition) {
  fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
  _Exit(1);
}

Node* make_list(size_t length) {
  Node* list = NULL;
  for (size_t index = 0; index < length; ++index) {
    Node* node = GC_malloc(sizeof(Node));
    CHECK(node->next == NULL && node->value == 0);
    *node = (Node){list, index};
    list = node;
  }
  return list;
}

void check_list(const Node* list, size_t length) {
  for (; length > 0; list = list->next) CHECK(list != NULL && list->value == --length);
  CHECK(list == NULL);
}

void churn(void) {
  GC_gcollect();
  for (size_t index = 0; index < 40000; ++index) {
    const size_t bytes = 16 + index % 4 * 16;
    memset(index % 8 < 4 ? GC_malloc(bytes) : GC_malloc_atomic(bytes), 0xff, bytes);
  }
  GC_gcollect();
}

int count_freed(size_t bytes, void (*hold)(int index, char* object)) {
  void** links = calloc(kMany, sizeof(void*));
  for (int index = 0; index < kMany; ++index) {
    char* object = GC_malloc(bytes);
    links[index] = object;
    CHECK(GC_general_register_disappearing_link(&links[index], object) == GC_SUCCESS);
    hold(index, object);
  }
  churn();
  int freed = 0;
  for (int index = 0; index < kMany; ++index) {
    freed += links[index] == NULL;
    GC_unregister_disappearing_link(&links[index]);
  }
  free(links);
  return freed;
}

int main(int count, char** arguments) {
  for (int index = 0; index < scenario_count; ++index) {
    if (count == 1) {
      puts(scenarios[index].name);
    } else if (strcmp(arguments[1], scenarios[index].name) == 0) {
      scenarios[index].run();
      return 0;
    }
  }
  return count == 1 ? 0 : 2;
}
