/* Builds a 200 MB heap, forks, and has the child collect it. The figures are the kernel's. */
#include <cowherd/gc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct Record {
  struct Record* next;
  char text[];
} Record;

static cow_thread* thread;
static cow_type record_type;

static double private_megabytes(void) {
  static const char label[] = "Private_Dirty:";
  FILE* rollup = fopen("/proc/self/smaps_rollup", "r");
  char line[256] = "";
  while (fgets(line, sizeof line, rollup) && strncmp(line, label, strlen(label)) != 0) continue;
  fclose(rollup);
  return strtod(line + strlen(label), NULL) * 1024 / 1e6;
}

static Record* new_record(size_t bytes) {
  Record* record = cow_alloc(thread, record_type, bytes);
  if (record == NULL) exit(fputs("out of memory\n", stderr));
  memset(record->text, 'x', bytes - sizeof(Record));
  return record;
}

static size_t random_size(void) { return 16 + rand() % 625; }

static void report(const char* moment, double heap_megabytes) {
  const double now = private_megabytes();
  printf("child, %-37s %5.1f MB private, %.2f%% of the heap\n", moment, now,
         100 * now / heap_megabytes);
}

int main(void) {
  cow_heap* heap = cow_heap_create(NULL);
  if (heap == NULL) return 1;
  thread = cow_thread_attach(heap);
  record_type = cow_type_register(heap, &(cow_type_info){.name = "Record", .reference_mask = 1});

  Record* records = NULL;
  size_t count = 0;
  for (size_t live = 0; live < 200000000;) {
    const size_t bytes = random_size();
    Record* record = new_record(bytes);
    if (rand() % 10 < 3) continue; /* Garbage, which leaves holes among the live records. */
    record->next = records;        /* The newest object needs no write barrier. */
    records = record;
    live += bytes;
    ++count;
  }
  const double heap_megabytes = private_megabytes();
  printf("parent: %zu records in %.1f MB\n", count, heap_megabytes);
  fflush(stdout);

  const pid_t child = fork();
  if (child == 0) {
    report("after fork:", heap_megabytes);
    cow_collect(thread, COW_MAJOR);
    report("after a full collection:", heap_megabytes);
    for (size_t bytes = 0; bytes < 200000000; bytes += 328) new_record(random_size());
    report("after 200 MB of short-lived records:", heap_megabytes);
    for (; records != NULL; records = records->next) --count;
    return count != 0;
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status != 0;
}
