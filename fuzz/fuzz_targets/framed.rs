#![no_main]

use wasmhouse_core::fuzz::FRAMED;

libfuzzer_sys::fuzz_target!(init: wasmhouse_fuzz::seed(&FRAMED), |bytes: &[u8]| (FRAMED.check)(bytes));
