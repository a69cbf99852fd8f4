#![no_main]

use wasmhouse_core::fuzz::SQL;

libfuzzer_sys::fuzz_target!(init: wasmhouse_fuzz::seed(&SQL), |bytes: &[u8]| (SQL.check)(bytes));
