//! Compiles the C files, and lists the SDKs and the templates to embed, so that `plugin new` needs nothing else.

use std::fmt::Write;
use std::path::Path;

const FOLDERS: [&str; 3] = ["plugins/sdk", "plugins/templates", "wit"];
/// What tools leave behind.
const LEFTOVERS: [&str; 4] = ["__pycache__", "node_modules", "target", "plugin.wasm"];
/// The calls inside librdkafka that go through `fetches.c`.
const WRAPPED: [&str; 3] = [
    "rd_kafka_broker_fetch_toppars",
    "rd_kafka_msgset_parse",
    "rd_kafka_op_new_fetch_msg",
];

fn main() -> std::io::Result<()> {
    c_file("src/source/kafka/records.c").compile("records");
    // Apple's linker has no `--wrap`.
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux") {
        // Only librdkafka refers to it, and that comes later on the linker's command line.
        c_file("src/source/kafka/fetches.c")
            .link_lib_modifier("+whole-archive")
            .compile("fetches");
        for function in WRAPPED {
            println!("cargo::rustc-link-arg=-Wl,--wrap={function}");
        }
    }
    embed()
}

fn c_file(file: &str) -> cc::Build {
    println!("cargo::rerun-if-changed={file}");
    let folder = |name: &str| {
        std::env::var(name).unwrap_or_else(|_| panic!("a dependency's build sets {name}"))
    };
    let mut build = cc::Build::new();
    // As system headers, so that the warnings are of our file alone.
    for headers in [
        folder("DEP_RDKAFKA_ROOT") + "/src",
        folder("DEP_OPENSSL_INCLUDE"),
    ] {
        build.flag("-isystem").flag(headers);
    }
    build.file(file);
    build
}

fn embed() -> std::io::Result<()> {
    let root = Path::new("..").canonicalize()?;
    let mut list = String::new();
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed=../{folder}");
        add(&root, folder, &mut list)?;
    }
    let out = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    std::fs::write(Path::new(&out).join("embedded.rs"), format!("&[{list}]"))
}

fn add(root: &Path, name: &str, list: &mut String) -> std::io::Result<()> {
    let path = root.join(name);
    if !path.is_dir() {
        let _ = writeln!(
            list,
            "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/../\", {name:?}))),"
        );
        return Ok(());
    }
    let mut entries: Vec<_> = path
        .read_dir()?
        .flatten()
        .filter_map(|it| it.file_name().into_string().ok())
        .collect();
    entries.retain(|entry| !entry.starts_with('.') && !LEFTOVERS.contains(&entry.as_str()));
    entries.sort();
    entries
        .iter()
        .try_for_each(|entry| add(root, &format!("{name}/{entry}"), list))
}
