// The figures of <cowherd/gc_inspect.h>.
#pragma once

namespace cowherd::gc {

class Heap;

/// Does nothing unless the heap has the stats_file setting. Takes the heap's lock.
void append_to_stats_file(Heap& heap);

}  // namespace cowherd::gc
