# Runs the method that the argument names. Each gives the same output with and without cowherd.
Warning[:experimental] = false

def churn(count = 3000)
  Array.new(count) { |i| { key: ['s' * (i % 900), i.to_s] } }.size
end

def threads
  workers = Array.new(8) { Thread.new { 3.times { churn(300) && Thread.pass && File.read(__FILE__) } } }
  Process.wait(fork { exit(churn == 3000) })
  raise unless $?.success?

  workers.each(&:join)
  100.times { Thread.new { churn(5) }.join }
  Thread.new { loop { churn } }
end

def fibers
  all = Array.new(200) { Fiber.new { 3.times { Fiber.yield(churn(20)) } } }
  raise unless Array.new(2) { all.sum(&:resume) } == [4000, 4000]

  all.first(100).each { |fiber| 2.times { fiber.resume } }
  GC.start
end

def ractors(kind = Ractor)
  all = Array.new(3) { kind.new { churn } }
  raise unless all.sum { |one| one.respond_to?(:value) ? one.value : one.take } == 9000
end

def ractor_subclass = ractors(Class.new(Ractor))

def hot_code
  300.times { churn(40) }
end

def compaction
  GC.auto_compact = true
  held = Array.new(4) { Array.new(5000) { |i| "#{i}" }.each_slice(7).map(&:first).tap { GC.start } }
  GC.compact
  raise unless held.all? { |texts| texts[3] == '21' }
end

def tracing
  require 'objspace'
  ObjectSpace.trace_object_allocations do
    raise unless ObjectSpace.allocation_sourceline(Object.new) == __LINE__

    TracePoint.new(:line, :c_call) { |event| event.inspect }.enable { churn(100) }
    churn
  end
  GC.compact
end

def depth(levels = 2000) = levels.zero? ? churn(300) : depth(levels - 1)

send(ARGV[0])
$kept = Array.new(2000) { 'k' * 3000 } # kept
puts 'ok'
