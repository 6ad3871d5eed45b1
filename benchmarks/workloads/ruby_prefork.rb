#!/usr/bin/env ruby
# A pre-fork Ruby server: the master loads a catalog, and its workers render pages from it.
#
#   SCALE     size of the catalog; 1 is about 200 MB
#   WORKERS   4 by default
#   REQUESTS  for each worker
#   PREP      what the master does before it forks: none, gc (default), compact or warmup
#   END_WITH  how the workers end: exit (default), _exit or kill
#   HOOK      a command that is given every pid while all are alive
require 'erb'
require 'json'

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
def kib(pid, key) = File.read("/proc/#{pid}/smaps_rollup")[/^#{key}:\s+(\d+)/, 1].to_i

STARTED = now
ITEMS = (110_000 * Float(ENV.fetch('SCALE', 1))).to_i
WORDS = %w[alpha bravo cedar delta ember fjord grove haven].freeze
VIEW = ERB.new('<h1><%= item[:name] %></h1>' \
               '<% item[:tags].each do |t| %><i><%= t %></i><% end %><%= item[:body] %>')

def load_catalog(random)
  boot_garbage = [] # Lives until boot ends, so it leaves holes between the survivors.
  Array.new(ITEMS) do |i|
    size = i % 50 == 0 ? 4000 + random.rand(12_000) : 30 + random.rand(900)
    boot_garbage << ('g' * (30 + random.rand(900))) << [i, "tmp#{i}", 1, 2]
    { id: i, name: "product-#{i}", body: WORDS[i % 8] * (size / 5),
      tags: Array.new(4) { "#{WORDS[random.rand(8)]}-#{random.rand(1000)}" },
      price: random.rand(10_000) }
  end
end

def load_translations
  (0...ITEMS).to_h { |i| ["view.key.#{i}", "translated text number #{i} " * 3] }
end

def prepare_to_fork
  case ENV.fetch('PREP', 'gc')
  when 'gc' then GC.start
  when 'compact'
    3.times { GC.start }
    GC.compact
  when 'warmup' then Process.warmup # Ruby 3.3 and later.
  end
end

def serve(worker)
  random = Random.new(worker)
  recent = Array.new(500)
  Integer(ENV.fetch('REQUESTS', 5000)).times do |request|
    item = CATALOG[random.rand(ITEMS)]
    json = JSON.generate(item.merge(label: I18N["view.key.#{item[:id]}"]))
    recent[request % 500] = [JSON.parse(json), VIEW.result(binding)]
    GC.start if request % 5000 == 2500
  end
end

CATALOG = load_catalog(Random.new(1))
I18N = load_translations
prepare_to_fork

done_reader, done_writer = IO.pipe
quit_reader, quit_writer = IO.pipe
pids = Array.new(Integer(ENV.fetch('WORKERS', 4))) do |worker|
  fork do
    quit_writer.close
    serve(worker)
    done_writer.close
    quit_reader.read # Stay alive until everyone has been measured.
    exit!(0) if ENV['END_WITH'] == '_exit'
  end
end
done_writer.close
done_reader.read

seconds = now - STARTED
master = Process.pid
private_kib = pids.sum { |pid| kib(pid, 'Private_Dirty') }
pss_kib = [master, *pids].sum { |pid| kib(pid, 'Pss') }
puts "master rss_kib=#{kib(master, 'Rss')} private_kib=#{kib(master, 'Private_Dirty')}"
system("#{ENV['HOOK']} #{master} #{pids.join(' ')}") if ENV['HOOK']

Process.kill(:KILL, *pids) if ENV['END_WITH'] == 'kill'
quit_writer.close
succeeded = pids.map { |pid| Process.wait2(pid)[1].success? }.all?
abort 'a worker failed' unless succeeded || ENV['END_WITH'] == 'kill'
puts format('private_kib=%d pss_kib=%d seconds=%.2f', private_kib, pss_kib, seconds)
