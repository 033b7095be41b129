//! Puts batches into requests: one for each table and server, with a batch for each bucket.

use std::collections::BTreeMap;

use inlet_sdk::{SinkError, SinkResult};

use super::{Pause, Sender, Server, TargetKey, Ticket, note};
use crate::cluster::Cluster;
use crate::options::Client;
use crate::rpc::messages::{self, WriteRequest};
use crate::rpc::{Api, Message};
use crate::table::Path;

/// More than a batch's fields in a request take.
const OVERHEAD: usize = 40;

/// The server, the table, and the batch's turn in its bucket: a request has room for one batch of each.
type Rounds = BTreeMap<(i32, i64, usize), Vec<Ticket>>;

impl Sender {
    pub(super) fn send_requests(&mut self, cluster: &mut Cluster) -> SinkResult<()> {
        let mut rounds = Rounds::new();
        for key in std::mem::take(&mut self.ready) {
            if self.start_batches(&key, cluster, &mut rounds)? {
                self.ready.insert(key);
            }
        }
        for ((server, ..), tickets) in rounds {
            self.queue_requests(server, tickets, &cluster.client);
        }
        let broken: Vec<_> = (self.servers.iter_mut())
            .filter_map(|(&id, server)| Some((id, server.link.as_mut()?.write().err()?)))
            .collect();
        broken.into_iter().try_for_each(|(id, error)| self.drop_link(id, error))
    }

    /// Gives whether some must wait for a leader.
    fn start_batches(
        &mut self,
        key: &TargetKey,
        cluster: &mut Cluster,
        rounds: &mut Rounds,
    ) -> SinkResult<bool> {
        let Some(target) = self.targets.get_mut(key) else { return Ok(false) };
        let window = cluster.client.window;
        for (bucket, queue) in target.queues.iter_mut().enumerate() {
            let Some(leader) = queue.leader.filter(|_| queue.can_send(window)) else { continue };
            let server = self.servers.entry(leader).or_default();
            let writer = server.prepare(leader, cluster, &mut self.writer, &target.table.path);
            let Some(writer) = writer.or_else(|error| note(&mut self.trouble, error).map(|()| None))? else {
                queue.leader = None;
                continue;
            };
            self.held -= queue.memory();
            for turn in 0.. {
                if !queue.can_send(window) {
                    break;
                }
                let ticket = Ticket {
                    target: key.clone(),
                    bucket: (target.partition_id, bucket),
                    number: queue.start_next(writer),
                };
                rounds.entry((leader, key.0, turn)).or_default().push(ticket);
            }
            self.held += queue.memory();
        }
        Ok(target.lacks_leader(window))
    }

    fn queue_requests(&mut self, server: i32, mut tickets: Vec<Ticket>, client: &Client) {
        let Some(Server { link: Some(link), requests, .. }) = self.servers.get_mut(&server) else { return };
        let records =
            |ticket: &Ticket| self.targets[&ticket.target].queues[ticket.bucket.1].bytes(ticket.number);
        // Sooner than this end would give up, so that a wait for replicas doesn't cost the connection.
        let timeout = (client.request_timeout * 3 / 4).as_millis() as i64;
        while let Some(first) = tickets.first() {
            let table = &self.targets[&first.target].table;
            let (mut count, mut size) = (0, OVERHEAD);
            for more in tickets.iter().map(|ticket| records(ticket).len() + OVERHEAD) {
                if count > 0 && size + more > client.request_size {
                    break;
                }
                (count, size) = (count + 1, size + more);
            }
            let carried: Vec<_> = tickets.drain(..count).collect();
            let request = carried.iter().fold(
                WriteRequest::new(table.id, table.has_key(), client.acks, timeout, size),
                |request, ticket| request.add(ticket.bucket.0, ticket.bucket.1, records(ticket)),
            );
            let api = if table.has_key() { Api::PutKv } else { Api::ProduceLog };
            requests.insert(link.send(api, request.finish()), carried);
        }
    }
}

impl Server {
    /// Makes sure of a connection and of a writer id, and gives that. Gives nothing while it's too soon to try.
    fn prepare(
        &mut self,
        id: i32,
        cluster: &mut Cluster,
        writer: &mut Option<i64>,
        path: &Path,
    ) -> SinkResult<Option<i64>> {
        if self.link.is_some() && writer.is_some() {
            return Ok(*writer);
        }
        if !self.pause.is_over() || cluster.budget.is_spent() {
            return Ok(None);
        }
        let mut attempt = || -> SinkResult<()> {
            // A link that has requests under way can't be used for a single call.
            let mut link = cluster.connect(id)?;
            if writer.is_none() {
                let answer = link.call(Api::InitWriter, messages::about(path), cluster.budget.hard)?;
                let body =
                    answer.map_err(|refusal| cluster.judge(&refusal, format!("admit a writer to {path}")))?;
                *writer = Some(Message::parse(&body)?.int(1)?);
            }
            self.link.get_or_insert(link);
            Ok(())
        };
        attempt().inspect_err(|_: &SinkError| self.pause.begin())?;
        self.pause = Pause::default();
        Ok(*writer)
    }
}
