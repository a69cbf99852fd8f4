#![no_main]

use wasmhouse_core::fuzz::STORED;

libfuzzer_sys::fuzz_target!(init: wasmhouse_fuzz::seed(&STORED), |bytes: &[u8]| (STORED.check)(bytes));
