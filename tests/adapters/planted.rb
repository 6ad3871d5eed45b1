# Data with a known size and fate. A comment names each line that the tests look for.
# The argument says what moves objects before the fork: nothing, compact or warmup.
require 'erb'
require 'json'

COUNT = 200_000
Point = Struct.new(:x, :y)

def load_points
  garbage = [] # It leaves the gaps that compaction closes.
  Array.new(COUNT) do |i|
    garbage << Point.new(i, i) << Point.new(i, i) # garbage
    Point.new(i, i) # points
  end
end

def load_texts(letter)
  Array.new(4000) { letter * 4000 } # texts
end

def load_unread
  Array.new(4000) { 'u' * 4000 } # unread
end

def load_parsed
  JSON.parse(JSON.generate(Array.new(4000) { 'p' * 2000 })) # parsed
end

def render
  ERB.new("\n\n<% return Array.new(4000) { 'r' * 2000 } %>").result(binding) # rendered
end

points, texts, unread, parsed, rendered = load_points, load_texts('t'), load_unread, load_parsed, render
4.times { GC.start }
GC.compact if ARGV[0] == 'compact'
Process.warmup if ARGV[0] == 'warmup'
GC.disable
Process.wait(fork do
  points.each { |point| point.x = -1 }
  texts.each { |text| text.setbyte(2000, 0) }
  exit!(0)
end)
exit!($?.success? && [unread, parsed, rendered].all?)
