//! Seeded simulations of both deliveries, and single cases of their rules.

mod at_least_once;
mod cases;
mod exactly_once;
mod exactly_once_servers;
mod source;
