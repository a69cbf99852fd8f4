//! Turns Kafka Connect's configs into ours. Every option gets a verdict, so that none vanishes unnoticed.

mod chain;
pub mod command;
mod connection;
mod connector;
mod consumer;
mod converters;
mod draft;
mod java;
mod read;
mod routes;
mod sink;
mod source;
mod times;
mod transforms;

use chain::Chain;
use connector::Connector;
use draft::Draft;
use routes::Routing;
use wasmhouse_core::problem::Usage;

pub struct Imported {
    pub text: String,
    /// What a person has to see to before the first run.
    pub warnings: Vec<String>,
}

/// `files` holds each file's name and text: one sink, and perhaps its Debezium source and their worker.
pub fn import(files: &[(String, String)]) -> Result<Imported, Usage> {
    let read::Setup {
        mut sink,
        mut source,
        mut worker,
    } = read::setup(files)?;
    let (mut draft, mut chain, mut routing) =
        (Draft::default(), Chain::default(), Routing::default());
    consumer::translate(&mut sink, worker.as_mut(), &mut draft);
    connection::translate(&mut sink, &mut draft)?;
    let has_schemas = converters::translate(&mut sink, worker.as_mut(), &mut draft);
    transforms::translate(&mut sink, has_schemas, &mut chain, &mut routing);
    sink::translate(&mut sink, &mut chain, &mut draft)?;
    if let Some(source) = &mut source {
        source::translate(source, has_schemas, &mut chain, &mut routing, &mut draft);
    }
    routing.write(&mut sink, &mut draft)?;
    chain.write(&mut draft);
    worker
        .iter_mut()
        .for_each(|worker| worker.needless_rest("", "it runs the Connect worker"));
    let connectors: Vec<Connector> = [Some(sink), source, worker].into_iter().flatten().collect();
    Ok(Imported {
        text: draft.render(&connectors),
        warnings: draft.warnings(&connectors),
    })
}
