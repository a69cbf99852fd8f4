//! Programs that come from Debian's or Ubuntu's packages.

use crate::shell::{command, probe, run, succeeds};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::process::Command;

pub struct Program {
    pub name: &'static str,
    /// Separated by spaces.
    packages: &'static str,
    /// A copy from anywhere else is as good as the package.
    pub is_installed: fn() -> bool,
}

pub const COMPILERS: Program = Program {
    name: "a C and C++ compiler, make and perl",
    packages: "build-essential perl",
    is_installed: || {
        ["cc -v", "c++ -v", "make -v", "perl -v"]
            .into_iter()
            .all(succeeds)
    },
};
pub const JAVA: Program = Program {
    name: "Java 17 or later",
    packages: "default-jre-headless",
    is_installed: || major_version("java --version") >= Some(17),
};
pub const MAVEN: Program = Program {
    name: "Maven",
    packages: "maven",
    is_installed: || succeeds("mvn --version"),
};
pub const PIP: Program = Program {
    name: "Python 3 with pip",
    packages: "python3-pip",
    is_installed: || succeeds("python3 -m pip --version"),
};
pub const NODE: Program = Program {
    name: "Node.js 18 or later, with npm",
    packages: "nodejs npm",
    is_installed: || major_version("node --version") >= Some(18) && succeeds("npm --version"),
};
pub const CLANG: Program = Program {
    name: "clang with WASI's C library",
    packages: "clang lld wasi-libc libclang-rt-dev-wasm32",
    is_installed: || {
        succeeds(
            "clang --target=wasm32-wasi -mexec-model=reactor -include stdlib.h -x c -o - /dev/null",
        )
    },
};
pub const OPENSSL: Program = Program {
    name: "openssl",
    packages: "openssl",
    is_installed: || succeeds("openssl version"),
};
pub const NGINX: Program = Program {
    name: "nginx",
    packages: "nginx-light",
    // /usr/sbin is on root's PATH only. The tests look there too.
    is_installed: || succeeds("/usr/sbin/nginx -v") || succeeds("nginx -v"),
};
pub const CHROMIUM: Program = Program {
    name: "Chromium (or set WASMHOUSE_TEST_CHROMIUM)",
    packages: "chromium",
    is_installed: || {
        std::env::var_os("WASMHOUSE_TEST_CHROMIUM").is_some() || succeeds("chromium --version")
    },
};
pub const PROMETHEUS: Program = Program {
    name: "Prometheus with promtool",
    packages: "prometheus",
    is_installed: || succeeds("prometheus --version") && succeeds("promtool --version"),
};

/// The first number that a command prints: 17 for `openjdk 17.0.15`.
fn major_version(command_line: &str) -> Option<u32> {
    let text = probe(command_line)?;
    let mut numbers = text.split(|character: char| !character.is_ascii_digit());
    numbers.find_map(|digits| digits.parse().ok())
}

/// Why these programs cannot be installed here, and what to do. `None` if they can.
pub fn obstacle(missing: &[&Program]) -> Option<String> {
    if missing.is_empty() {
        return None;
    }
    let names = names(missing);
    if !succeeds("apt-get --version") {
        return Some(format!(
            "{names}\n    There is no apt-get. Install them with this system's package manager."
        ));
    }
    let can_ask_for_password = std::io::stdin().is_terminal() && succeeds("sudo --version");
    if is_root() || can_ask_for_password || succeeds("sudo --non-interactive true") {
        return None;
    }
    let packages = packages(missing).join(" ");
    Some(format!(
        "{names}\n    This user cannot use sudo. As root, run: apt-get install {packages}"
    ))
}

/// Blocks while apt runs, and while sudo asks for a password.
pub fn install(missing: &[&Program]) -> Result<()> {
    if missing.is_empty() {
        return Ok(());
    }
    let packages = packages(missing);
    eprintln!("Installing with apt-get: {}", packages.join(" "));
    let failure = || format!("cannot install {}", names(missing));
    run(apt_get().arg("update")).with_context(failure)?;
    let mut install = apt_get();
    install.args(["install", "--yes", "--no-install-recommends"]);
    run(install.args(packages)).with_context(failure)?;

    let mut unusable = missing.to_vec();
    unusable.retain(|program| !(program.is_installed)());
    ensure!(
        unusable.is_empty(),
        "this system's packages are too old or do not run, so install these another way: {}",
        names(&unusable)
    );
    Ok(())
}

pub fn is_root() -> bool {
    probe("id -u").is_some_and(|user| user.trim() == "0")
}

fn apt_get() -> Command {
    let mut apt_get = command("env");
    if !is_root() {
        apt_get = command("sudo");
        apt_get.arg("env");
    }
    apt_get.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    apt_get
}

fn names(programs: &[&Program]) -> String {
    let names: Vec<_> = programs.iter().map(|program| program.name).collect();
    names.join("; ")
}

fn packages(programs: &[&Program]) -> Vec<&'static str> {
    let all = programs
        .iter()
        .flat_map(|program| program.packages.split(' '));
    BTreeSet::from_iter(all).into_iter().collect()
}
