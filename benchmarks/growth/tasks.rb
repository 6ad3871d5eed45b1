# tasks.rb TASK [FILE]: the three programs of examples/heap_growth in Ruby, with the same report.

ROUNDS = 20
ITEMS_PER_STEP = 50_000

def middle_of_new_array(size) = Array.new(size) { |index| "item number #{index}" }[size / 2]
def growing_arrays = 1.upto(ROUNDS).map { |steps| middle_of_new_array(steps * ITEMS_PER_STEP) }
def shrinking_arrays = ROUNDS.downto(1).map { |steps| middle_of_new_array(steps * ITEMS_PER_STEP) }

Element = Struct.new(:parent, :name, :children)

def read_tree(path)
  require "nokogiri"
  builder = Class.new(Nokogiri::XML::SAX::Document) do
    attr_accessor :current

    def start_element(name, _attributes)
      @current = Element.new(@current, name, [])
      @current.parent.children << @current
    end

    def end_element(_name) = @current = @current.parent
    def characters(text) = @current.children << text
    def error(message) = raise(message)
  end.new
  builder.current = Element.new(nil, nil, [])
  Nokogiri::XML::SAX::Parser.new(builder).parse_file(path)
  tree = builder.current.children.first
  builder.current = nil
  tree
end

def convert(element)
  case element.name
  when "plist", "array" then element.children.grep(Element).map { |child| convert(child) }
  when "dict" then element.children.grep(Element).map { |child| convert(child) }.each_slice(2).to_h
  when "integer" then element.children.join.to_i
  when "real" then element.children.join.to_f
  when "true", "false" then element.name == "true"
  else element.children.join
  end
end

def property_list(path) = convert(read_tree(path))

def print_heap(moment)
  stat = GC.stat
  pages = stat[:heap_allocated_pages]
  free = 1 - stat[:heap_live_slots].fdiv(stat[:heap_available_slots])
  resident = File.read("/proc/self/status")[/VmRSS:\s+(\d+)/, 1].to_i * 1024
  puts [moment, pages * GC::INTERNAL_CONSTANTS[:HEAP_PAGE_SIZE] / 1e6, stat[:heap_live_slots],
        100 * free, pages, stat[:count], resident / 1e6].join(" ")
end

# On a thread of its own, so that no stale word of the stack keeps the garbage alive.
$result = Thread.new { send(*ARGV) }.value
print_heap("before")
GC.start
print_heap("after")
