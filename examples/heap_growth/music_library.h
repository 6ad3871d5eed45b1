// A property list to read when none is at hand.
#pragma once

#include <cstddef>

/// Prints a made-up music library of about 750 bytes a track. It is the same every time.
void print_music_library(size_t tracks);
