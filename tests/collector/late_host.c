/* Loads the collector into a process that has a thread already, then collects on both sides of a
 * fork. As a plugin, this file is the part that uses the collector. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef PLUGIN
#include <cowherd/gc.h>

int plugin_main(void) {
  cow_heap* heap = cow_heap_create(NULL);
  cow_thread* thread = cow_thread_attach(heap);
  const cow_type cell =
      cow_type_register(heap, &(cow_type_info){.name = "Cell", .reference_mask = 1});
  void** list = NULL;
  pid_t child = -1;
  for (int each = 0; each < 4000000; ++each) {
    if (each == 2000000) child = fork();
    void** made = cow_alloc(thread, cell, 32);
    if (each % 4 != 0) continue;
    made[0] = list;
    list = made;
  }
  cow_collect(thread, COW_COMPACT);
  int length = 0;
  for (; list != NULL; list = list[0]) ++length;
  cow_heap_destroy(heap);
  if (child == 0) _exit(length != 1000000);
  int status = 1;
  waitpid(child, &status, 0);
  if (status != 0 || length != 1000000) return 1;
  return puts("child and parent agree") < 0;
}

#else
static void* idle(void* unused) { return pause(), unused; }

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, idle, NULL);
  Dl_info info;
  dladdr(dlsym(RTLD_DEFAULT, "posix_memalign"), &info);
  printf("malloc: %s\n", info.dli_fname);
  void* plugin = dlopen("liblate_plugin.so", RTLD_NOW);
  if (plugin == NULL) return fprintf(stderr, "%s\n", dlerror());
  return ((int (*)(void))dlsym(plugin, "plugin_main"))();
}
#endif
