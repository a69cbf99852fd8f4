#![no_main]

use wasmhouse_core::fuzz::JSON;

libfuzzer_sys::fuzz_target!(init: wasmhouse_fuzz::seed(&JSON), |bytes: &[u8]| (JSON.check)(bytes));
