# render.rb JOB_DIRECTORY RUNTIME_CONFIG TARGET: renders a job's templates with the `p` and `spec` of a BOSH director.
%w[erb fileutils json yaml].each { |library| require library }

class Job
  Instance = Struct.new(:address, :deployment, :name, :az, :id, :index)

  def initialize(declared, given)
    @properties = {}
    declared.each do |name, declaration|
      *parents, last = name.split('.')
      value = given.dig(*parents, last)
      parents.reduce(@properties) { |parent, key| parent[key] ||= {} }[last] = value.nil? ? declaration['default'] : value
    end
  end

  def p(names, *default)
    values = Array(names).map { |name| @properties.dig(*name.split('.')) }.compact + default
    values.fetch(0) { raise "there is no property #{names}" }
  end

  def spec = Instance.new('192.0.2.7', 'cf', 'router', 'z1', 'aaaa-bbbb', 3)

  def render(template) = ERB.new(template, trim_mode: '-').result(binding)
end

source, runtime_config, target = ARGV
spec = YAML.load_file("#{source}/spec")
job = Job.new(spec['properties'], YAML.safe_load(runtime_config).dig('addons', 0, 'jobs', 0, 'properties'))
spec['templates'].each do |template, path|
  FileUtils.mkdir_p(File.dirname("#{target}/#{path}"))
  File.write("#{target}/#{path}", job.render(File.read("#{source}/templates/#{template}")), perm: 0o755)
end
