//! What a rehearsal can set.

use std::num::NonZeroU64;
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches, ValueEnum};

#[derive(Args, Clone, Debug)]
#[group(id = "five9")]
pub struct Options {
    /// The one user of the simulated domain
    #[arg(long, default_value = "loader")]
    pub username: String,

    /// That user's password
    #[arg(long, default_value = "rehearsal")]
    pub password: String,

    /// Multiply Five9's default quotas
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub quota_multiplier: u64,

    /// Replace a class's quotas, as in upload=5/1m; may be repeated
    #[arg(long = "quota", value_name = "CLASS=CALLS/SPAN")]
    pub windows: Vec<Window>,

    /// How long an import runs before its result can be read
    #[arg(long, value_name = "SPAN", default_value = "200ms", value_parser = humantime::parse_duration)]
    pub import_duration: Duration,

    /// How long each request occupies the user
    #[arg(long, value_name = "SPAN", default_value = "5ms", value_parser = humantime::parse_duration)]
    pub latency: Duration,

    /// A list that exists; may be repeated. Without any, every list exists
    #[arg(long = "list", value_name = "NAME")]
    pub lists: Vec<String>,

    /// A contact field that exists; may be repeated. Without any, every field exists
    #[arg(long = "field", value_name = "NAME")]
    pub fields: Vec<String>,

    /// How results speak of the rows that were dropped
    #[arg(long, value_enum, default_value = "named")]
    pub troubles: Troubles,

    /// Give a receipt in importedRows for each row that was applied
    #[arg(long)]
    pub imported_rows: bool,

    /// Set failureMessage, and success to false, whenever a row was dropped
    #[arg(long)]
    pub failure_message: bool,

    /// Refuse additions to the do-not-call list, as Five9 does by day
    #[arg(long)]
    pub dnc_closed: bool,

    /// Make every Nth request that it can befall meet a mishap, as in lost-reply:3; may be
    /// repeated. Kinds: lost-reply, not-ready, forgotten-identifier, busy, unavailable, html-401
    #[arg(long = "mishap", value_name = "KIND:N")]
    pub mishaps: Vec<Recurring>,
}

impl Default for Options {
    /// The defaults of the flags, so that the two cannot differ.
    fn default() -> Options {
        let no_flags = Options::augment_args(Command::new("five9")).get_matches_from(["five9"]);
        Options::from_arg_matches(&no_flags).expect("every flag has a default")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Troubles {
    /// By row number, key, kind and message
    Named,
    /// By row number and kind only
    Bare,
    /// Only as counts of warnings
    Counted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Mishap {
    /// An upload is applied and the connection closes with no reply.
    LostReply,
    /// A result is refused as not ready although its import has ended.
    NotReady,
    /// A poll finds that its import has been forgotten.
    ForgottenIdentifier,
    /// A request is refused as though the user had another one open.
    Busy,
    /// A request is refused with `ServiceUnavailableFault`.
    Unavailable,
    /// A request gets status 401 and a web page.
    #[value(name = "html-401")]
    Html401,
}

/// A mishap that befalls every `every`th request that it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recurring {
    pub mishap: Mishap,
    pub every: NonZeroU64,
}

impl FromStr for Recurring {
    type Err = String;

    fn from_str(text: &str) -> Result<Recurring, String> {
        let hint = "write a kind and a number above 0, as in lost-reply:3";
        let (kind, every) = text.split_once(':').ok_or(hint)?;
        Ok(Recurring {
            mishap: one_of(kind)?,
            every: every.parse().map_err(|_| hint)?,
        })
    }
}

/// Five9's kinds of call, each with quotas of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Class {
    Upload,
    AsyncUpload,
    SingleUpload,
    Modify,
    Query,
}

/// At most `calls` calls of a class in each fixed span of `per`, counted from the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub class: Class,
    pub calls: u64,
    pub per: Duration,
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Window, String> {
        let hint = "write a class, a number of calls and a span, as in upload=5/1m";
        let (class, rate) = text.split_once('=').ok_or(hint)?;
        let (calls, per) = rate.split_once('/').ok_or(hint)?;
        let per = humantime::parse_duration(per).ok();
        Ok(Window {
            class: one_of(class)?,
            calls: calls.parse().map_err(|_| hint)?,
            per: per.filter(|span| !span.is_zero()).ok_or(hint)?,
        })
    }
}

fn one_of<T: ValueEnum>(name: &str) -> Result<T, String> {
    T::from_str(name, true).map_err(|_| {
        let names: Vec<_> = T::value_variants()
            .iter()
            .filter_map(|variant| Some(variant.to_possible_value()?.get_name().to_owned()))
            .collect();
        format!("`{name}` is not one of {}", names.join(", "))
    })
}
