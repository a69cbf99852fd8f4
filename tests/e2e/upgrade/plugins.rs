//! Plugins that were compiled for an earlier release still run.

use serde_json::json;
use wasmhouse_tests::case::Case;
use wasmhouse_tests::cdc::Event;
use wasmhouse_tests::stored::Stored;

#[test]
fn a_plugin_compiled_against_the_first_interface_still_runs() {
    let stored = Stored::open("wit-0.1.0");
    for file in ["mask-early.wasm", "mask.wasm"] {
        let case = Case::with_table("(id Int64, name String) ENGINE = MergeTree ORDER BY id");
        case.write(file, stored.bytes(file));
        case.configure(&format!(
            "[[plugin]]\nuse = '{file}'\nconfig = {{ fields = ['name'] }}"
        ));
        case.load(&[Event::of(json!({"id": 1, "name": "Ada"}))])
            .ok();
        assert_eq!(case.sql("SELECT * FROM t"), "1\tA***", "{file}");
    }
}
