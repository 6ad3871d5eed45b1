# The worst case: a loop that does nothing but make small objects and drop them.
started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
5_000_000.times { |number| [number, +'text'] }
puts format('seconds=%.3f', Process.clock_gettime(Process::CLOCK_MONOTONIC) - started)
