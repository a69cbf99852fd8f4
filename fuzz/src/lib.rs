//! What the fuzz targets share.

use std::fs;
use std::path::Path;
use wasmhouse_core::fuzz::Target;

/// Writes a target's samples into its corpus, `fuzz/corpus/NAME`. Call it before libFuzzer reads that folder.
pub fn seed(target: &Target) {
    let fuzz = Path::new(env!("CARGO_MANIFEST_DIR"));
    let corpus = fuzz.join("corpus").join(target.name);
    fs::create_dir_all(&corpus).expect("the corpus folder can be created");
    for (index, sample) in (target.samples)().iter().enumerate() {
        let file = corpus.join(format!("sample-{index}"));
        fs::write(file, sample).expect("the corpus folder is writable");
    }
}
