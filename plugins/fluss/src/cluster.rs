//! Knows the cluster's servers, and puts single requests to them.

use std::collections::BTreeMap;
use std::fmt::Display;

use inlet_sdk::{SinkError, SinkResult};

use crate::budget::Budget;
use crate::options::Client;
use crate::rpc::messages::{Metadata, Placement};
use crate::rpc::refusal::Doubt;
use crate::rpc::{Address, Answer, Api, Link, Refusal, Writer};

pub struct Cluster {
    pub client: Client,
    /// Of the host's current call.
    pub budget: Budget,
    bootstrap: Vec<Address>,
    tablet_servers: BTreeMap<i32, Address>,
    coordinator: Option<Address>,
    /// To whichever server answers questions.
    informant: Option<Link>,
    next_informant: usize,
    coordinator_link: Option<Link>,
    doubt: Doubt,
}

impl Cluster {
    pub fn new(bootstrap: Vec<Address>, client: Client, budget: Budget) -> Self {
        Self {
            client,
            budget,
            bootstrap,
            tablet_servers: BTreeMap::new(),
            coordinator: None,
            informant: None,
            next_informant: 0,
            coordinator_link: None,
            doubt: Doubt::default(),
        }
    }

    pub fn connect(&self, server: i32) -> SinkResult<Link> {
        let gone = || SinkError::retry(format!("Fluss's tablet server {server} is down"));
        Link::open(self.tablet_servers.get(&server).ok_or_else(gone)?, &self.client, self.budget.hard)
    }

    /// Asks any server, and goes round them all if need be.
    pub fn ask(&mut self, api: Api, request: &Writer) -> SinkResult<Answer> {
        let deadline = self.budget.hard;
        if let Some(answer) = reuse(&mut self.informant, api, request, self.budget) {
            return answer;
        }
        let others = self.tablet_servers.values().filter(|address| !self.bootstrap.contains(address));
        let addresses: Vec<_> = self.bootstrap.iter().chain(others).collect();
        let mut faults = Vec::new();
        while faults.len() < addresses.len() && (faults.is_empty() || !self.budget.is_spent()) {
            let address = addresses[self.next_informant % addresses.len()];
            self.next_informant = self.next_informant % addresses.len() + 1;
            let attempt = Link::open(address, &self.client, deadline)
                .and_then(|mut link| Ok((link.call(api, Writer(request.0.clone()), deadline)?, link)));
            match attempt {
                Ok((answer, link)) => {
                    self.informant = Some(link);
                    return Ok(answer);
                }
                Err(error) if error.is_retry() => faults.push(error.message),
                Err(error) => return Err(error),
            }
        }
        faults.truncate(3);
        Err(SinkError::retry(format!("no Fluss server answers: {}", faults.join("; ")))
            .with_fix("check `bootstrap.servers`, and that the cluster is up"))
    }

    /// A server that's cut off from the coordinator goes on giving old answers.
    pub fn change_informant(&mut self) {
        self.informant = None;
    }

    /// Also learns the servers from the answer.
    pub fn metadata(&mut self, request: &Writer) -> SinkResult<Result<Option<Placement>, Refusal>> {
        let metadata = match self.ask(Api::Metadata, request)? {
            Ok(body) => Metadata::parse(&body)?,
            Err(refusal) => return Ok(Err(refusal)),
        };
        // A tablet server that has just started knows of no others.
        if metadata.tablet_servers.is_empty() {
            self.change_informant();
        } else {
            self.tablet_servers = metadata.tablet_servers.into_iter().collect();
        }
        self.coordinator = metadata.coordinator;
        Ok(Ok(metadata.placement))
    }

    /// Asks the coordinator. The request must bear repeating.
    pub fn order(&mut self, api: Api, request: &Writer) -> SinkResult<Answer> {
        let answer = match reuse(&mut self.coordinator_link, api, request, self.budget) {
            Some(answer) => answer?,
            None => self.order_anew(api, request).inspect_err(|_| self.change_informant())?,
        };
        // It may be the coordinator no longer.
        if answer.is_err() {
            self.coordinator_link = None;
        }
        Ok(answer)
    }

    fn order_anew(&mut self, api: Api, request: &Writer) -> SinkResult<Answer> {
        self.metadata(&Writer::request(0))?.map_err(|refusal| self.judge(&refusal, "list its servers"))?;
        let address =
            self.coordinator.as_ref().ok_or_else(|| SinkError::retry("Fluss has no coordinator"))?;
        let mut link = Link::open(address, &self.client, self.budget.hard)?;
        let answer = link.call(api, Writer(request.0.clone()), self.budget.hard)?;
        self.coordinator_link = Some(link);
        Ok(answer)
    }

    /// `action` completes "Fluss can't".
    pub fn judge(&mut self, refusal: &Refusal, action: impl Display) -> SinkError {
        self.doubt.judge(refusal, action)
    }
}

/// Gives nothing if a new connection should be tried: servers close idle ones.
fn reuse(link: &mut Option<Link>, api: Api, request: &Writer, budget: Budget) -> Option<SinkResult<Answer>> {
    let outcome = link.as_mut()?.call(api, Writer(request.0.clone()), budget.hard);
    if outcome.is_err() {
        *link = None;
    }
    (outcome.is_ok() || budget.is_spent()).then_some(outcome)
}
