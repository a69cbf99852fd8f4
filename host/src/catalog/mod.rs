//! What is known of ClickHouse's tables, which topic goes to which, and creating and altering them.

mod cache;
mod migrations;
mod plan;
mod requirements;
mod retry;
mod routes;
mod tables;

pub use cache::{Catalog, MaxAge};
pub use migrations::Migrator;
pub use plan::Planner;
pub use requirements::Requirements;
pub use routes::Routes;
pub use tables::{Ddl, Tables};
