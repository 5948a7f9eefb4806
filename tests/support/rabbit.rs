use std::{
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use tempfile::TempDir;

use super::{free_port, last_lines, wait_until};

/// A program from the place where `.ci/install-brokers` puts RabbitMQ and Solr.
pub fn installed(path: &str) -> PathBuf {
    let home = || Path::new(&std::env::var_os("HOME").unwrap()).join(".cache/nozzle-sidecar/brokers");
    let path = std::env::var_os("NOZZLE_BROKERS").map_or_else(home, PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing: run .ci/install-brokers", path.display());
    path
}

/// A server that the kernel kills when the thread that started it ends, however that ends.
pub fn server(path: &str) -> Command {
    let mut command = Command::new("/usr/bin/setpriv");
    command.args(["--pdeathsig", "KILL"]).arg(installed(path));
    command
}

/// Real RabbitMQ nodes in one cluster, with a port mapper of their own, all on loopback.
pub struct Rabbit {
    pub nodes: Vec<Node>,
    port_mapper: (Child, u16),
    cookie: String,
    dir: TempDir,
}

pub struct Node {
    pub port: u16,
    cluster_port: u16,
    child: Option<Child>,
}

impl Rabbit {
    /// `config` is added to each node's rabbitmq.conf.
    pub fn start(nodes: usize, config: &str) -> Self {
        // Starting takes both cores, and several at once would starve the other tests.
        static STARTING: Mutex<()> = Mutex::new(());
        let _turn = STARTING.lock();
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        let mut epmd = server("bin/epmd");
        let epmd = epmd.args(["-address", "127.0.0.1", "-port", &port.to_string()]).spawn().unwrap();
        let cookie = format!("cookie{}", RandomState::new().hash_one(()));
        let nodes = (0..nodes).map(|_| Node { port: free_port(), cluster_port: free_port(), child: None });
        let mut rabbit = Self { nodes: nodes.collect(), port_mapper: (epmd, port), cookie, dir };
        wait_until("epmd to start", || {
            Command::new(installed("bin/epmd"))
                .args(["-port", &port.to_string(), "-names"])
                .output()
                .unwrap()
                .status
                .success()
        });
        // One at a time: Erlang VMs that start together race to create the cookie file, and one may die of it.
        let mut members = String::new();
        for node in 0..rabbit.nodes.len() {
            members += &format!("cluster_formation.classic_config.nodes.{node} = node{node}@localhost\n");
            let config = format!(
                "listeners.tcp.1 = 127.0.0.1:{}\n\
                 default_user = ops\n\
                 default_pass = {}\n\
                 log.console = true\n\
                 log.file = false\n\
                 cluster_formation.peer_discovery_backend = classic_config\n\
                 {members}{config}\n",
                rabbit.nodes[node].port,
                Self::PASSWORD
            );
            fs::write(rabbit.path(node, "conf"), config).unwrap();
            rabbit.start_node(node);
        }
        let size = rabbit.nodes.len().to_string();
        wait_until("the cluster to form", || rabbit.eval(0, "length(rabbit_nodes:list_running())") == size);
        rabbit
    }

    pub const PASSWORD: &str = "hunter2";

    /// Names every node, starting with `first`. Options can be added after an `&`.
    pub fn url_from(&self, first: usize, exchange: &str) -> String {
        let others = self.nodes.iter().cycle().skip(first + 1).take(self.nodes.len() - 1);
        let others: String = others.map(|node| format!("&node=127.0.0.1:{}", node.port)).collect();
        format!(
            "amqp://ops:{}@127.0.0.1:{}?exchange={exchange}{others}",
            Self::PASSWORD,
            self.nodes[first].port
        )
    }

    pub fn url(&self, exchange: &str) -> String {
        self.url_from(0, exchange)
    }

    pub fn kill(&mut self, node: usize) {
        if let Some(mut child) = self.nodes[node].child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub fn start_node(&mut self, node: usize) {
        self.spawn(node);
        self.wait_for_start(node);
    }

    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn process_ids(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().filter_map(|node| node.child.as_ref().map(Child::id))
    }

    /// The value of an Erlang expression on a node. This is what `rabbitmqctl eval` does, without a VM of its own.
    pub fn eval(&self, node: usize, expression: &str) -> String {
        let address = format!("127.0.0.1:{}", self.nodes[node].cluster_port);
        let mut child = Command::new(installed("lib/erlang/bin/erl_call"))
            .args(["-address", &address, "-c", &self.cookie, "-R", "-e"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        writeln!(child.stdin.take().unwrap(), "{expression}.").unwrap();
        let answer = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        let value = answer.trim().strip_prefix("{ok, ").and_then(|rest| rest.strip_suffix('}'));
        value.unwrap_or_else(|| panic!("{expression}: {answer}")).to_owned()
    }

    /// The value of `expression`, in which `Q` is the queue.
    pub fn of_queue(&self, node: usize, queue: &str, expression: &str) -> String {
        let lookup = format!(r#"rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"{queue}">>))"#);
        self.eval(node, &format!("{{ok, Q}} = {lookup}, {expression}"))
    }

    /// The node that leads a replicated queue, or that holds an unreplicated one.
    pub fn leader(&self, queue: &str) -> usize {
        let name =
            self.of_queue(0, queue, "case amqqueue:get_pid(Q) of {_, Node} -> Node; Pid -> node(Pid) end");
        name.matches(char::is_numeric).collect::<String>().parse().unwrap()
    }

    fn path(&self, node: usize, extension: &str) -> PathBuf {
        self.dir.path().join(format!("node{node}.{extension}"))
    }

    fn log(&self, node: usize) -> String {
        String::from_utf8_lossy(&fs::read(self.path(node, "log")).unwrap_or_default()).into()
    }

    fn spawn(&mut self, node: usize) {
        let log = File::create(self.path(node, "log")).unwrap();
        let flags = "+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}";
        let child = server("lib/rabbitmq/sbin/rabbitmq-server")
            .env_clear()
            .env("PATH", format!("{}:/usr/bin:/bin", installed("bin").display()))
            .env("LANG", "C.UTF-8")
            .env("HOME", self.dir.path())
            .env("ERL_AFLAGS", flags)
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.port_mapper.1.to_string())
            // With this the script becomes the VM, so that killing the child kills the node.
            .env("RUNNING_UNDER_SYSTEMD", "true")
            .env("RABBITMQ_ERLANG_COOKIE", &self.cookie)
            .env("RABBITMQ_NODENAME", format!("node{node}@localhost"))
            .env("RABBITMQ_DIST_PORT", self.nodes[node].cluster_port.to_string())
            .env("RABBITMQ_CONFIG_FILE", self.path(node, "conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", self.path(node, "plugins"))
            .env("RABBITMQ_MNESIA_BASE", self.path(node, "data"))
            .env("RABBITMQ_LOG_BASE", self.dir.path())
            .current_dir(self.dir.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        self.nodes[node].child = Some(child.unwrap());
    }

    fn wait_for_start(&mut self, node: usize) {
        wait_until("RabbitMQ to start", || {
            let ended = self.nodes[node].child.as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "node {node} ended, {ended:?}:\n{}", last_lines(&self.log(node), 20));
            self.log(node).contains("Server startup complete")
        });
    }
}

impl Drop for Rabbit {
    fn drop(&mut self) {
        for node in 0..self.nodes.len() {
            self.kill(node);
            if std::thread::panicking() {
                eprintln!("the end of node {node}'s log:\n{}", last_lines(&self.log(node), 20));
            }
        }
        let _ = self.port_mapper.0.kill();
        let _ = self.port_mapper.0.wait();
    }
}
