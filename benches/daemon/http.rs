//! Just enough HTTP/1.1 to load a server and to be a vendor, at little cost to the shared cores.

use std::ops::Range;

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime starts")
}

/// Reads one message with a `Content-Length` into `buffer`, and returns where its body is.
pub async fn read_message(socket: &mut TcpStream, buffer: &mut Vec<u8>) -> Option<Range<usize>> {
    buffer.clear();
    let mut body: Option<Range<usize>> = None;
    while body.as_ref().is_none_or(|body| buffer.len() < body.end) {
        buffer.reserve(body.as_ref().map_or(1024, |body| body.end - buffer.len()));
        socket
            .read_buf(buffer)
            .await
            .ok()
            .filter(|read| *read > 0)?;
        if body.is_none()
            && let Some(end) = memchr::memmem::find(buffer, b"\r\n\r\n")
        {
            let length = str::from_utf8(&buffer[..end])
                .ok()?
                .lines()
                .find_map(|line| {
                    let (name, value) = line.split_once(':')?;
                    name.eq_ignore_ascii_case("content-length")
                        .then(|| value.trim().parse().ok())?
                });
            body = Some(end + 4..end + 4 + length.unwrap_or(0));
        }
    }
    body
}
