#![no_main]

use wasmhouse_core::fuzz::ENCODE;

libfuzzer_sys::fuzz_target!(init: wasmhouse_fuzz::seed(&ENCODE), |bytes: &[u8]| (ENCODE.check)(bytes));
