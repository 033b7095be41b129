//! Acts on the servers' answers, and on their absence.

use std::collections::BTreeMap;

use inlet_sdk::{SinkError, SinkResult};

use super::queue::Outcome;
use super::{Pause, Sender, Ticket, note};
use crate::rpc::refusal::{
    DUPLICATE_SEQUENCE, OUT_OF_ORDER_SEQUENCE, PARTITION_NOT_EXIST, UNKNOWN_WRITER_ID,
};
use crate::rpc::{Answer, Refusal, messages};

impl Sender {
    pub(super) fn read_answers(&mut self) -> SinkResult<()> {
        let (mut answered, mut broken) = (Vec::new(), Vec::new());
        for (&id, server) in &mut self.servers {
            let Some(link) = &mut server.link else { continue };
            let mut answers = Vec::new();
            broken.extend(link.exchange(&mut answers).err().map(|error| (id, error)));
            for (request, answer) in answers {
                answered.extend(server.requests.remove(&request).map(|tickets| (tickets, answer)));
            }
        }
        answered.into_iter().try_for_each(|(tickets, answer)| self.settle_request(&tickets, answer))?;
        broken.into_iter().try_for_each(|(id, error)| self.drop_link(id, error))
    }

    /// Its requests will be sent again.
    pub(super) fn drop_link(&mut self, server: i32, error: SinkError) -> SinkResult<()> {
        let requests = self.servers.remove(&server).unwrap_or_default().requests;
        requests.values().flatten().for_each(|ticket| self.settle(ticket, Outcome::Failed));
        // Servers close idle connections.
        if requests.is_empty() { Ok(()) } else { note(&mut self.trouble, error) }
    }

    fn settle_request(&mut self, tickets: &[Ticket], answer: Answer) -> SinkResult<()> {
        let refusals: BTreeMap<_, _> = match answer {
            Ok(body) => messages::write_outcomes(&body)?.into_iter().collect(),
            Err(refusal) => tickets.iter().map(|ticket| (ticket.bucket, Some(refusal.clone()))).collect(),
        };
        for ticket in tickets {
            let outcome = match refusals.get(&ticket.bucket) {
                Some(None) => Outcome::Stored,
                Some(Some(refusal)) => self.classify(ticket, refusal)?,
                None => return Err(SinkError::fatal("a Fluss server left a bucket out of its answer")),
            };
            self.settle(ticket, outcome);
        }
        Ok(())
    }

    fn classify(&mut self, ticket: &Ticket, refusal: &Refusal) -> SinkResult<Outcome> {
        let Some(target) = self.targets.get_mut(&ticket.target) else { return Ok(Outcome::Failed) };
        let action = format!("write to bucket {} of {target}", ticket.bucket.1);
        let error = target.doubt.judge(refusal, action);
        let outcome = match refusal.code {
            DUPLICATE_SEQUENCE => return Ok(Outcome::Stored),
            OUT_OF_ORDER_SEQUENCE | UNKNOWN_WRITER_ID => Outcome::OutOfOrder,
            // The next lookup tells whether it's really gone.
            code if code == PARTITION_NOT_EXIST || refusal.is_missing_table() => Outcome::Failed,
            _ => return note(&mut self.trouble, error).map(|()| Outcome::Failed),
        };
        self.trouble.get_or_insert_with(|| SinkError::retry(error));
        Ok(outcome)
    }

    fn settle(&mut self, ticket: &Ticket, outcome: Outcome) {
        let Some(target) = self.targets.get_mut(&ticket.target) else { return };
        let queue = &mut target.queues[ticket.bucket.1];
        self.held -= queue.memory();
        let forgotten = queue.settle(ticket.number, outcome);
        self.held += queue.memory();
        if queue.can_send(usize::MAX) {
            self.ready.insert(ticket.target.clone());
        }
        if outcome == Outcome::Stored {
            self.stored_batches += 1;
            target.pause = Pause::default();
        } else {
            queue.leader = None;
        }
        if forgotten.is_some() {
            // Ids are never used again, so the current one is new to this bucket unless it's the forgotten one.
            self.writer.take_if(|current| Some(*current) == forgotten);
            inlet_sdk::warn(&format!(
                "bucket {} of {target} has forgotten this writer, so it gets a new one; that's harmless after hours \
                 without rows, but after a server's crash, Fluss may have lost rows that it had acknowledged",
                ticket.bucket.1
            ));
        }
    }
}
