//! Bearer tokens. A route states who may call it by taking [`Admin`] or [`Caller`].

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::App;
use super::error::{ApiError, ApiResult};
use crate::batcher::Audience;

pub struct Tokens {
    pub admin: Vec<SecretString>,
    /// May only submit and read results.
    pub submit: Option<SecretString>,
}

/// 192 random bits, URL-safe.
pub fn new_token() -> std::io::Result<String> {
    use base64::Engine;
    let mut random = [0; 24];
    getrandom::fill(&mut random).map_err(std::io::Error::other)?;
    Ok(format!(
        "bd_{}",
        base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(random)
    ))
}

impl Tokens {
    pub(super) fn audience(&self, headers: &HeaderMap) -> ApiResult<Audience> {
        let given = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
        let given = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "))
            .map(|(_, token)| token.trim_ascii());
        let is = |token: &SecretString| {
            given.is_some_and(|given| given.ct_eq(token.expose_secret().as_bytes()).into())
        };
        if self.admin.iter().any(is) {
            Ok(Audience::Admin)
        } else if self.submit.iter().any(is) {
            Ok(Audience::Caller)
        } else {
            let message = "the token is missing or wrong; send `Authorization: Bearer TOKEN`, which `batchd token` prints";
            Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                message,
            ))
        }
    }
}

/// A request with either token.
pub struct Caller(pub Audience);

/// A request with the admin token.
pub struct Admin;

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Caller> {
        app.tokens.audience(&parts.headers).map(Caller)
    }
}

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Admin> {
        let forbidden = || {
            ApiError::new(
                StatusCode::FORBIDDEN,
                "forbidden",
                "the submit token may only submit and read results; use the admin token",
            )
        };
        (app.tokens.audience(&parts.headers)? == Audience::Admin)
            .then_some(Admin)
            .ok_or_else(forbidden)
    }
}
