/* A host that loads Python late, as uWSGI does, and runs the script that its argument names. */
#include <dlfcn.h>
#include <stddef.h>

int main(int count, char** words) {
  void* python = dlopen("libpython3.11.so.1.0", RTLD_NOW | RTLD_GLOBAL);
  if (python == NULL) return 1;
  int (*run)(int, char**) = NULL;
  *(void**)&run = dlsym(python, "Py_BytesMain");
  return run(count, words);
}
