# A Rack application with a preloaded catalog that workers only read.
require 'erb'
require 'json'

def load_catalog(random)
  boot_garbage = []
  Array.new(80_000) do |i|
    boot_garbage << 'g' * (30 + random.rand(900))
    { id: i, name: "product-#{i}", body: 'b' * (30 + random.rand(900)),
      tags: Array.new(4) { |k| "tag-#{k}-#{i % 999}" } }
  end
end

CATALOG = load_catalog(Random.new(1))
GC.start
VIEW = ERB.new('<% items.each do |it| %><li><%= JSON.generate(it) %></li><% end %>')

run(lambda do |env|
  page = env['PATH_INFO'][1..].to_i
  items = Array.new(50) { |k| CATALOG[(page * 50 + k) * 7919 % CATALOG.size] }
  [200, { 'content-type' => 'text/html' }, [VIEW.result(binding)]]
end)
