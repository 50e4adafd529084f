//! The console's files. `console/README.md` says how they are built.

use axum::{Router, http::header::CONTENT_TYPE, routing::get};

const FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", include_str!("../../console/index.html")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../../console/console.css")),
    (
        "/console.js",
        "text/javascript; charset=utf-8",
        include_str!("../../console/built/console.js"),
    ),
    (
        "/licences.txt",
        "text/plain; charset=utf-8",
        include_str!("../../console/built/licences.txt"),
    ),
    ("/icon.svg", "image/svg+xml", include_str!("../../console/icon.svg")),
];

pub fn routes() -> Router {
    FILES.into_iter().fold(Router::new(), |routes, (path, kind, text)| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}
