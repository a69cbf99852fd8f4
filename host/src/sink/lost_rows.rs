//! Looks in a table for the rows of an insert that it has acknowledged, and inserts those that are not there.
//! `delivery::verify` in the core says when that is needed.

use super::context::BatchContext;
use super::store::cannot_insert;
use wasmhouse_core::encode::binary::Rows;
use wasmhouse_core::encode::inline_rows::InlineRows;
use wasmhouse_core::encode::native::Body;
use wasmhouse_core::schema::Table;

pub struct LostRows<'a> {
    context: &'a BatchContext,
    table: &'a Table,
    sent: InlineRows<'a>,
}

impl<'a> LostRows<'a> {
    /// `body` is how `rows` were sent.
    pub fn among(context: &'a BatchContext, table: &'a Table, rows: &Rows, body: &Body) -> Self {
        Self {
            context,
            table,
            sent: InlineRows::new(table, rows, body),
        }
    }

    /// None if that cannot be asked.
    pub async fn count(&self) -> Option<usize> {
        let store = &self.context.store;
        let query = self.sent.count_missing();
        match store
            .catalog
            .retry_transient(|| store.client.fetch_inline(&query))
            .await
        {
            Ok(answer) => str::from_utf8(&answer).ok()?.trim().parse().ok(),
            Err(error) => {
                let table = &self.table.name;
                tracing::warn!(%table, "cannot look for rows in {table}: {error}");
                None
            }
        }
    }

    /// Retries until the server has acknowledged it. Each try has the token that `token` gives.
    pub async fn insert(&self, token: impl Fn() -> String) {
        let statement = self.sent.insert_missing();
        let insert = || async {
            self.context
                .store
                .client
                .insert_inline(&statement, &token())
                .await
        };
        self.context
            .retry_until_ok(insert, |error| {
                cannot_insert(&self.table.name, error.problem)
            })
            .await;
    }
}
