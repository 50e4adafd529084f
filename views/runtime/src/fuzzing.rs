//! What the protocols' fuzz targets share.

#![allow(clippy::expect_used, reason = "a panic is how a fuzz target reports")]

use std::sync::{Arc, LazyLock};

use notaql_language::{Functions, Script};

use crate::{Runtime, View, Views};

const OUTPUTS: [&str; 3] = [
    "mongodb(db <- 'd', collection <- 'v'), OUT._id <- IN.k, OUT.a <- IN.a",
    "redis(prefix <- 'v:'), OUT._k <- IN.k, OUT._v <- IN.a",
    "hbase(table <- 'v'), OUT._r <- IN.k, OUT.f.a <- IN.a",
];

/// Serves the collection `d.v`, the keys under `v:` and the table `v`. They have no source, so a
/// request is parsed and routed in full, and then fails as a read of a broken view does.
pub fn runtime() -> Arc<Runtime> {
    static RUNTIME: LazyLock<Arc<Runtime>> = LazyLock::new(|| {
        let mut views = Views::default();
        for output in OUTPUTS {
            let text = format!("IN-ENGINE: json(path <- 'in'), OUT-ENGINE: {output}");
            let script = Script::compile(&text, &Functions::default()).expect("a sound script");
            let view = View::unavailable("v".into(), script.into(), "has no source".into());
            views.reserve(view.expect("a sound view").into());
        }
        let runtime = Runtime::default();
        runtime.publish(views.into(), Vec::new());
        runtime.into()
    });
    RUNTIME.clone()
}

/// It has timers and no sockets.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    thread_local! {
        static TOKIO: tokio::runtime::Runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime");
    }
    TOKIO.with(|tokio| tokio.block_on(work))
}

/// Cuts `input` into pieces of one to seven bytes.
pub fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut sizes = [1, 3, 2, 7, 1, 5].into_iter().cycle().skip(input.len() % 6);
    std::iter::from_fn(move || {
        input.split_off(..sizes.next()?.min(input.len())).filter(|piece| !piece.is_empty())
    })
}
