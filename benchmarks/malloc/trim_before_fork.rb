# Required through RUBYOPT: has a Ruby program call malloc_trim before each fork.
require 'fiddle'

Process.singleton_class.prepend(Module.new do
  def _fork
    Fiddle::Function.new(Fiddle::Handle::DEFAULT['malloc_trim'], [Fiddle::TYPE_SIZE_T],
                         Fiddle::TYPE_INT).call(0)
    super
  end
end)
