//! One request to the catalog, and its outcome.

use std::collections::BTreeMap;

use inlet_core::{Error, Result};
use serde_json::Value;
use ureq::http::Method;

pub struct Call {
    pub method: Method,
    pub segments: Vec<String>,
    pub parameters: BTreeMap<&'static str, String>,
    pub body: Vec<u8>,
    /// Its name at Alibaba's gateway.
    pub action: Option<&'static str>,
}

/// A reply that a retry wouldn't change.
pub enum Answer {
    Done(Vec<u8>),
    Refused(Refusal),
}

pub struct Refusal {
    pub status: u16,
    /// What is missing or already there, such as `TABLE`.
    pub resource: Option<String>,
    pub error: Error,
}

impl Call {
    pub fn new(method: Method, prefix: Option<&str>, path: &[&str]) -> Self {
        let segments = ["v1"].iter().chain(&prefix).chain(path).map(|&segment| segment.to_owned()).collect();
        Self {
            action: action(&method, path),
            method,
            segments,
            parameters: BTreeMap::new(),
            body: Vec::new(),
        }
    }

    pub fn with_parameter(mut self, name: &'static str, value: &str) -> Self {
        self.parameters.insert(name, value.to_owned());
        self
    }

    pub fn with_body(self, body: &Value) -> Self {
        Self { body: body.to_string().into_bytes(), ..self }
    }

    pub fn path(&self, spell: fn(&str) -> String) -> String {
        self.segments.iter().map(|segment| format!("/{}", spell(segment))).collect()
    }

    /// In the order of the names.
    pub fn query(&self, spell: fn(&str) -> String) -> String {
        let pairs = self.parameters.iter().map(|(name, value)| format!("{name}={}", spell(value)));
        pairs.collect::<Vec<_>>().join("&")
    }

    pub fn target(&self, spell: fn(&str) -> String) -> String {
        let mark = if self.parameters.is_empty() { "" } else { "?" };
        format!("{}{mark}{}", self.path(spell), self.query(spell))
    }
}

fn action(method: &Method, path: &[&str]) -> Option<&'static str> {
    Some(match (method.as_str(), path) {
        ("GET", ["config"]) => "GetConfig",
        ("GET", ["databases"]) => "ListDatabases",
        ("POST", ["databases"]) => "CreateDatabase",
        (method, ["databases", _, "tables", rest @ ..]) => match (method, rest) {
            ("GET", []) => "ListTables",
            ("POST", []) => "CreateTable",
            ("GET", [_]) => "GetTable",
            ("POST", [_]) => "AlterTable",
            ("DELETE", [_]) => "DropTable",
            ("POST", [_, "commit"]) => "CommitTable",
            ("GET", [_, "token"]) => "GetTableToken",
            ("GET", [_, "snapshot"]) => "GetTableSnapshot",
            ("GET", [_, "tags"]) => "ListTags",
            ("POST", [_, "tags"]) => "CreateTag",
            ("GET", [_, "tags", _]) => "GetTag",
            ("DELETE", [_, "tags", _]) => "DropTag",
            _ => return None,
        },
        _ => return None,
    })
}

impl Answer {
    pub fn body(self) -> Result<Vec<u8>> {
        match self {
            Self::Done(body) => Ok(body),
            Self::Refused(refusal) => Err(refusal.error),
        }
    }

    /// Takes a refusal with that status for a success.
    pub fn done_or(self, status: u16) -> Result<()> {
        if self.is_refused(status) { Ok(()) } else { self.body().map(drop) }
    }

    pub fn is_refused(&self, status: u16) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.status == status)
    }

    pub fn lacks(&self, resource: &str) -> bool {
        let is_it = |named: &String| named.eq_ignore_ascii_case(resource);
        matches!(self, Self::Refused(Refusal { status: 404, resource: Some(named), .. }) if is_it(named))
    }

    /// The server has no such call.
    pub fn is_unknown_call(&self) -> bool {
        matches!(
            self,
            Self::Refused(Refusal { status: 405 | 501, .. } | Refusal { status: 404, resource: None, .. })
        )
    }
}
