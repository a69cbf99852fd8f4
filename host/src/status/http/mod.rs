//! The status page, the metrics and the probes. Nothing here can change a run.

mod metrics;
mod report;

use super::{Board, Status};
use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use std::net::SocketAddr;
use tokio::runtime::Handle;
use wasmhouse_core::problem::Problem;

/// The page shows records' data, so it may run no code but its own, and load nothing from elsewhere.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'";

pub fn serve(listen: SocketAddr, status: Status, runtime: &Handle) -> Result<SocketAddr> {
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind(listen))
        .map_err(|error| {
            Problem::new(
                format!("cannot listen at {listen}: {error}"),
                "choose another `listen` under [http], or --http",
            )
        })?;
    let address = listener.local_addr()?;
    let routes = Router::new()
        .route(
            "/",
            file("text/html; charset=utf-8", include_str!("page/index.html")),
        )
        .route(
            "/page.css",
            file("text/css; charset=utf-8", include_str!("page/page.css")),
        )
        .route(
            "/page.js",
            file(
                "text/javascript; charset=utf-8",
                include_str!("page/page.js"),
            ),
        )
        .route("/status.json", view("application/json", report::json))
        .route("/metrics", view(metrics::CONTENT_TYPE, metrics::text))
        .route("/livez", probe(Board::stuck))
        .route("/readyz", probe(Board::unready))
        .route("/healthz", probe(Board::unhealthy))
        .layer(axum::middleware::map_response(guard))
        .with_state(status);
    runtime.spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

fn file(kind: &'static str, text: &'static str) -> MethodRouter<Status> {
    get(move || async move { ([(header::CONTENT_TYPE, kind)], text) })
}

fn view(kind: &'static str, write: fn(&Status) -> String) -> MethodRouter<Status> {
    get(move |State(status): State<Status>| async move {
        ([(header::CONTENT_TYPE, kind)], write(&status))
    })
}

/// Answers 200, or 503 with a reason a line.
fn probe(reasons: fn(&Board) -> Vec<String>) -> MethodRouter<Status> {
    get(move |State(status): State<Status>| async move {
        match reasons(&status.board()).as_slice() {
            [] => "ok\n".into_response(),
            reasons => (StatusCode::SERVICE_UNAVAILABLE, reasons.join("\n") + "\n").into_response(),
        }
    })
}

async fn guard(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
