//! What an action asks of a task's parameters, and of their values in each record.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value};

use super::json;
use super::pattern::{JOB_ID, RECORD_ID};
use super::problem::{Problem, Problems};
use super::spec::{ActionSpec, ParameterSpec};

/// A parameter as `batchd catalog` and `batchd init` show it.
#[derive(Clone, Debug, Serialize)]
pub struct ParameterDoc {
    pub name: String,
    pub required: bool,
    pub description: String,
    /// An expression. It is empty for an optional parameter that a first profile can leave out.
    pub example: String,
    pub call: bool,
}

/// The parameters that an action lists, and those that its request names.
#[derive(Clone, Debug, Default)]
pub(super) struct Parameters {
    list: Vec<Parameter>,
    require_one_of: Vec<String>,
    /// The request sends only what it names, so any other parameter would be lost.
    pub closed: bool,
}

#[derive(Clone, Debug)]
struct Parameter {
    spec: ParameterSpec,
    /// As JSON.
    default: Option<String>,
    allowed: Vec<String>,
}

/// How the request names a parameter.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Call,
    /// In a query field or header, which can be left out.
    OptionalCall,
    Record,
}

/// A value of the profile as the text that [`json::scalar`] gives for it.
pub(super) fn plain(value: &Value) -> String {
    json::text(&value.to_string()).into_owned()
}

impl Parameter {
    fn new(spec: ParameterSpec) -> Parameter {
        Parameter {
            default: spec.default.as_ref().map(Value::to_string),
            allowed: spec.one_of.iter().map(plain).collect(),
            spec,
        }
    }

    fn is_required(&self) -> bool {
        self.spec.required == Some(true) && self.default.is_none()
    }

    fn check_value(&self, text: &str) -> Result<(), String> {
        let name = &self.spec.name;
        if !self.allowed.is_empty() && !self.allowed.iter().any(|allowed| allowed == text) {
            let allowed = self.allowed.join(", ");
            return Err(format!("`{name}` must be one of {allowed}"));
        }
        match self.spec.max_bytes {
            Some(limit) if text.len() > limit => Err(format!(
                "`{name}` is {} bytes but the vendor takes {limit}; shorten it",
                text.len()
            )),
            _ => Ok(()),
        }
    }
}

impl Parameters {
    pub fn compile(spec: &ActionSpec, problems: &mut Problems) -> Parameters {
        let mut parameters = Parameters {
            require_one_of: spec.require_one_of.clone(),
            ..Parameters::default()
        };
        for (index, parameter) in spec.parameters.iter().enumerate() {
            if parameters.get(&parameter.name).is_some() {
                let message = format!("`{}` is listed twice; keep one", parameter.name);
                problems.add(&["parameters", &index.to_string(), "name"], message);
            }
            parameters.list.push(Parameter::new(parameter.clone()));
        }
        parameters
    }

    fn get(&self, name: &str) -> Option<&Parameter> {
        self.list.iter().find(|known| known.spec.name == name)
    }

    fn entry(&mut self, name: &str) -> &mut ParameterSpec {
        let at = self.list.iter().position(|known| known.spec.name == name);
        let at = at.unwrap_or_else(|| {
            self.list.push(Parameter::new(ParameterSpec {
                name: name.into(),
                ..ParameterSpec::default()
            }));
            self.list.len() - 1
        });
        &mut self.list[at].spec
    }

    pub fn note_use(&mut self, name: &str, how: Use) {
        if matches!(name, RECORD_ID | JOB_ID) {
            return;
        }
        let spec = self.entry(name);
        spec.call |= how != Use::Record;
        if how != Use::OptionalCall || spec.required.is_none() {
            spec.required = Some(true);
        }
    }

    /// The action sets this field of every record itself.
    pub fn fix(&mut self, name: &str, value: &Value) {
        let spec = self.entry(name);
        spec.default = Some(value.clone());
        spec.refused = Some("the action sets it".into());
    }

    pub fn is_call(&self, name: &str) -> bool {
        self.get(name).is_some_and(|known| known.spec.call)
    }

    /// The names and defaults of record parameters that have one.
    pub fn record_defaults(&self) -> impl Iterator<Item = (&str, &Value)> {
        let of_records = self.list.iter().filter(|known| !known.spec.call);
        of_records
            .filter_map(|known| Some((known.spec.name.as_str(), known.spec.default.as_ref()?)))
    }

    /// A call parameter's value or else its default, as JSON.
    pub fn call_value<'a>(&'a self, call_parameters: &'a str, name: &str) -> Option<&'a str> {
        let given = json::member(call_parameters, name).filter(|value| !json::is_blank(value));
        given.or_else(|| self.get(name)?.default.as_deref())
    }

    pub fn docs(&self) -> Vec<ParameterDoc> {
        let doc = |known: &Parameter| {
            let ParameterSpec { name, call, .. } = known.spec.clone();
            let root = if call { "var" } else { "input" };
            let usual = known
                .is_required()
                .then(|| format!("{{{{{root}.{name}}}}}"));
            let example = known.spec.example.clone();
            ParameterDoc {
                required: known.is_required(),
                description: known.spec.description.clone(),
                example: example.or(usual).unwrap_or_default(),
                name,
                call,
            }
        };
        let settable = self.list.iter().filter(|it| it.spec.refused.is_none());
        settable.map(doc).collect()
    }

    pub fn check_task(&self, given: &Map<String, Value>) -> Vec<Problem> {
        let mut problems = Problems::default();
        for known in self.list.iter().filter(|known| known.is_required()) {
            let name = &known.spec.name;
            if !given.contains_key(name) {
                let message = format!("the action needs the parameter `{name}`; add it");
                problems.add(&[], message);
            }
        }
        if let Err(message) = self.check_one_of(|name| given.contains_key(name)) {
            problems.add(&[], message);
        }
        for (name, value) in given {
            let checked = self.check_given(name, value);
            problems.or_default(&[name], checked);
        }
        problems.0
    }

    fn check_given(&self, name: &str, value: &Value) -> Result<(), String> {
        let Some(known) = self.get(name) else {
            if !self.closed {
                return Ok(());
            }
            let names: Vec<_> = self.docs().into_iter().map(|doc| doc.name).collect();
            let names = names.join(", ");
            return Err(format!(
                "the action would not send `{name}`; it takes {names}"
            ));
        };
        if let Some(reason) = &known.spec.refused {
            return Err(format!("`{name}` cannot be set: {reason}; remove it"));
        }
        match plain(value) {
            expression if expression.contains("{{") => Ok(()),
            constant => known.check_value(&constant),
        }
    }

    fn check_one_of(&self, has: impl Fn(&str) -> bool) -> Result<(), String> {
        let names = &self.require_one_of;
        if names.is_empty() || names.iter().any(|name| has(name)) {
            return Ok(());
        }
        let names = names.join("`, `");
        Err(format!("the vendor needs one of `{names}`; give one"))
    }

    pub fn check_record(&self, call_parameters: &str, object: &str) -> Result<(), String> {
        let in_scope = |name: &str, call: bool| -> Option<Cow<'_, str>> {
            let value = json::member(if call { call_parameters } else { object }, name)?;
            (!json::is_blank(value)).then(|| json::text(value))
        };
        let value = |name: &str| in_scope(name, self.is_call(name));
        for known in &self.list {
            let ParameterSpec {
                name,
                required_when,
                ..
            } = &known.spec;
            let holds = |(other, wanted): (&String, &String)| {
                value(other).is_some_and(|found| found == *wanted)
            };
            let needed = known.is_required()
                || (!required_when.is_empty() && required_when.iter().all(holds));
            if !needed && known.allowed.is_empty() && known.spec.max_bytes.is_none() {
                continue;
            }
            match in_scope(name, known.spec.call) {
                Some(text) => known.check_value(&text)?,
                None if needed => {
                    return Err(format!("`{name}` is missing or empty; give it a value"));
                }
                None => {}
            }
        }
        self.check_one_of(|name| value(name).is_some())
    }
}
