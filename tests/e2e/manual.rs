//! The configs, commands and links that the README and docs/ show.

use regex::Regex;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::process::Running;
use wasmhouse_tests::{binary, provided, source};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = source("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = docs
        .chain([source("README.md")])
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages
        .map(|path| (path.clone(), fs::read_to_string(&path).expect("a page")))
        .collect()
}

/// The fenced blocks in these languages, each with its page and line.
fn blocks(languages: &[&str]) -> Vec<(String, String)> {
    let (fence, mut blocks) = (
        Regex::new(r"(?ms)^ *```(\w*)\n(.*?)^ *```$").unwrap(),
        Vec::new(),
    );
    for (path, text) in pages() {
        for block in fence
            .captures_iter(&text)
            .filter(|block| languages.contains(&&block[1]))
        {
            let line = text[..block.get_match().start()].lines().count() + 1;
            blocks.push((format!("{}:{line}", path.display()), block[2].to_owned()));
        }
    }
    assert!(
        !blocks.is_empty(),
        "the manual has no block of {languages:?}"
    );
    blocks
}

/// Loads a config and its plugins, with stand-ins for the variables and files that it names. It reaches no server
/// but the tests' own.
#[track_caller]
pub fn assert_loads(place: &str, text: &str) {
    let (case, mut config) = (
        Case::default(),
        text.parse::<toml::Table>()
            .unwrap_or_else(|it| panic!("{place}: {it}")),
    );
    let mut client = rdkafka::ClientConfig::new();
    for (name, value) in config
        .get("kafka")
        .and_then(|it| it.get("properties")?.as_table())
        .into_iter()
        .flatten()
    {
        // wasmhouse reads these itself.
        if !name.starts_with("sasl.oauthbearer.") && !name.starts_with("https.") {
            client.set(
                name,
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from),
            );
        }
    }
    client
        .create_native_config()
        .unwrap_or_else(|error| panic!("{place}: {error}"));

    let plugins = config
        .get_mut("plugin")
        .and_then(toml::Value::as_array_mut)
        .into_iter()
        .flatten();
    for plugin in plugins
        .filter_map(toml::Value::as_table_mut)
        .filter(|it| it["use"].to_string().contains(".wasm"))
    {
        plugin.insert(
            "use".into(),
            source("plugins/examples/shout/shout.wasm")
                .to_str()
                .unwrap()
                .into(),
        );
        plugin.remove("config");
    }
    for tls in config
        .iter_mut()
        .filter_map(|(_, section)| section.get_mut("tls")?.as_table_mut())
    {
        let script = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert; cp cert ca";
        Running::start(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(case.path("")),
        )
        .wait()
        .ok();
        tls.iter_mut()
            .for_each(|(name, file)| *file = name.as_str().into());
    }
    let text = config.to_string();
    case.write("wasmhouse.toml", &text);
    let mut command = case.command(&["preview", "--input", case.write_events(&[])]);
    command.args(["--clickhouse", &case.server.url]);
    for variable in Regex::new(r"\$\{([A-Za-z_]\w*)\}")
        .unwrap()
        .captures_iter(&text)
    {
        command.env(&variable[1], "1");
    }
    let ended = Running::start(&mut command).wait();
    assert_eq!(ended.status, Some(0), "{place}: {}\n{text}", ended.log);
}

#[test]
fn every_config_in_the_manual_loads() {
    let configs = blocks(&["toml"]);
    let is_ours = |(_, text): &&(String, String)| {
        !text.contains("[package]") && !text.contains("[dependencies]")
    };
    configs
        .iter()
        .filter(is_ours)
        .for_each(|(place, text)| assert_loads(place, text));
}

#[test]
fn every_command_in_the_manual_is_one_that_the_programs_take() {
    let tasks = Running::start(&mut Command::new(provided("WASMHOUSE_TEST_XTASK", "xtask")))
        .wait()
        .log;
    let ours = Regex::new(r"(?m)(?:^ *(?:\w+=\S* )*|[|&;] )wasmhouse ([^|&;#>\n]*)").unwrap();
    let mut commands = Vec::new();
    for (place, text) in blocks(&["sh", "bash"]) {
        let parsed = Running::start(Command::new("bash").args(["-n", "-c", &text])).wait();
        assert_eq!(parsed.status, Some(0), "{place}: {}", parsed.log);
        commands.extend(
            ours.captures_iter(&text.replace("\\\n", " "))
                .map(|it| (place.clone(), it[1].to_owned())),
        );
    }
    let [inline, task] = [r"`wasmhouse ([a-z-][^`|,\[…]*)`", r"cargo xtask [a-z]+"]
        .map(|it| Regex::new(it).unwrap());
    for (path, text) in pages() {
        commands.extend(
            inline
                .captures_iter(&text)
                .map(|it| (path.display().to_string(), it[1].to_owned())),
        );
        for task in task.find_iter(&text) {
            assert!(
                tasks.contains(task.as_str()),
                "{}: there is no `{}`",
                path.display(),
                task.as_str()
            );
        }
    }
    assert!(commands.len() > 10);
    for (place, arguments) in commands {
        // With --help at its end, a command is parsed and not run.
        let words = arguments
            .split_whitespace()
            .map(|word| word.trim_matches(['\'', '"']));
        let ended = Running::start(Command::new(binary()).args(words).arg("--help")).wait();
        assert_eq!(
            ended.status,
            Some(0),
            "{place}: wasmhouse {arguments}\n{}",
            ended.log
        );
    }
}

#[test]
fn every_debezium_config_in_the_manual_is_one_that_import_takes() {
    let case = Case::default();
    case.write("sink.properties", "name=sink\ntopics=t");
    for (place, text) in blocks(&["properties"]) {
        case.write(
            "source.properties",
            format!("connector.class=io.debezium.connector.mysql.MySqlConnector\n{text}"),
        );
        let ended = case.run(&["import", "sink.properties", "source.properties"]);
        assert!(
            ended.status == Some(0) && !ended.log.contains("unsupported"),
            "{place}: {}",
            ended.log
        );
    }
}

#[test]
fn the_import_that_the_manual_shows_gives_the_config_that_it_shows() {
    let on_page = |language| {
        blocks(&[language])
            .into_iter()
            .find(|(place, _)| place.contains("migrating.md"))
            .unwrap()
            .1
    };
    let case = Case::default();
    case.write("sink.json", on_page("json"));
    let imported = case.run(&["import", "sink.json"]).ok().out;
    assert_eq!(
        imported.parse::<toml::Table>().unwrap(),
        on_page("toml").parse::<toml::Table>().unwrap()
    );
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading_that_exist() {
    let code = Regex::new(r"(?s)```.*?```|`[^`\n]*`").unwrap();
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    for (path, text) in pages() {
        let prose = code.replace_all(&text, "");
        for found in link.captures_iter(&prose) {
            let target = if found[1].is_empty() {
                path.clone()
            } else {
                path.with_file_name(&found[1])
            };
            assert!(target.exists(), "{}: {}", path.display(), &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let slug = |heading: &str| {
                let words = heading
                    .trim_start_matches('#')
                    .trim()
                    .to_lowercase()
                    .replace(' ', "-");
                words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
            };
            let page = fs::read_to_string(target).unwrap();
            let has_heading = page
                .lines()
                .any(|line| line.starts_with('#') && slug(line) == anchor.as_str());
            assert!(has_heading, "{}: {}", path.display(), &found[0]);
        }
    }
}
