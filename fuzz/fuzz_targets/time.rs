#![no_main]

use wasmhouse_core::fuzz::TIME;

libfuzzer_sys::fuzz_target!(init: wasmhouse_fuzz::seed(&TIME), |bytes: &[u8]| (TIME.check)(bytes));
