//! The dashboard's files. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Nothing is loaded from elsewhere, and no text can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

macro_rules! files {
    ($($media:literal: $($name:literal),+;)+) => {
        [
            ("/", "text/html; charset=utf-8", include_str!("dashboard/index.html")),
            $($((concat!("/dashboard/", $name), $media, include_str!(concat!("dashboard/", $name))),)+)+
        ]
    };
}

pub(super) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "style.css";
        "text/javascript; charset=utf-8":
            "answers.js", "api.js", "batches.js", "charts.js", "commands.js", "connections.js",
            "dom.js", "drain.js", "format.js", "history.js", "jobs.js", "letters.js", "main.js",
            "queues.js", "replay.js", "session.js", "story.js", "widgets.js";
    };
    files
        .into_iter()
        .fold(Router::new(), |router, (path, media, text)| {
            let headers = [
                (header::CONTENT_TYPE, media),
                (header::CONTENT_SECURITY_POLICY, POLICY),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (header::REFERRER_POLICY, "no-referrer"),
                // After an upgrade, old and new modules must not meet.
                (header::CACHE_CONTROL, "no-cache"),
            ];
            router.route(path, get((headers, text)))
        })
}
