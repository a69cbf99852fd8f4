#![no_main]

use wasmhouse_core::fuzz::RECORD;

libfuzzer_sys::fuzz_target!(init: wasmhouse_fuzz::seed(&RECORD), |bytes: &[u8]| (RECORD.check)(bytes));
