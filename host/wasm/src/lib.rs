//! All of wasmtime: loading plugins, their sandbox, and the chain.

mod answer;
mod chain;
mod component;
mod edits;
mod engine;
mod generation;
mod instance;
mod meter;
mod sandbox;
mod usage;

pub use chain::{Chain, Context};
pub use engine::Engine;
pub use generation::Generation;
pub use meter::{Cost, Meter};

mod bindings {
    wasmtime::component::bindgen!({ path: "../../wit/0.1.0", exports: { default: async } });
}

use bindings::exports::wasmhouse::plugin::transform as wit;
