//! A real ZooKeeper of one node, through which a cluster replicates.

use crate::process::{Scratch, Server, free_port};
use crate::provided;
use std::net::TcpStream;
use std::process::Command;

pub struct ZooKeeper {
    pub port: u16,
    server: Option<Server>,
    /// It comes after the server, so that it is dropped after it.
    folder: Scratch,
}

impl ZooKeeper {
    pub fn start() -> Self {
        let folder = Scratch::new("zookeeper");
        let port = free_port();
        // A killed process loses nothing that it has written, so syncing would only cost time.
        let settings = format!(
            "clientPortAddress=127.0.0.1\nclientPort={port}\nadmin.enableServer=false\ndataDir={}\n\
             forceSync=no\npreAllocSize=4096\ntickTime=250\nmaxSessionTimeout=60000\n",
            folder.join("data").display()
        );
        std::fs::write(folder.join("zoo.cfg"), settings).unwrap();
        let mut zookeeper = Self {
            port,
            folder,
            server: None,
        };
        zookeeper.restart();
        zookeeper
    }

    pub fn kill(&mut self) {
        self.server = None;
    }

    /// Kills it first, if it runs. Returns when it takes connections.
    pub fn restart(&mut self) {
        self.kill();
        let jars = provided("WASMHOUSE_TEST_ZOOKEEPER_LIBS", "ZooKeeper's jars").join("*");
        let mut java = Command::new("java");
        java.args([
            "-Xmx512m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-cp",
        ])
        .arg(jars);
        java.arg("org.apache.zookeeper.server.ZooKeeperServerMain")
            .arg(self.folder.join("zoo.cfg"));
        let server = Server::start(&java, self.folder.join("log"), None);
        server.wait_until("ZooKeeper", || {
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
        self.server = Some(server);
    }
}
