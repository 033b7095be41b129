//! `properties.client.*`

use std::time::Duration;

use inlet_sdk::SinkResult;

use super::login::Login;
use super::reader::Reader;
use super::units;

const MB: usize = 1 << 20;
/// A batch that's under way is in a request too, and all must fit in the guest's 256 MB.
const MAX_BUFFER_SIZE: usize = 64 * MB;
/// The server recognises only so many of a writer's last batches.
const MAX_WINDOW: usize = 5;

pub struct Client {
    pub id: String,
    pub login: Option<Login>,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    pub acks: i64,
    pub batch_size: usize,
    pub buffer_size: usize,
    pub request_size: usize,
    /// How many batches of one bucket may be under way.
    pub window: usize,
    pub creates_partitions: bool,
    pub is_round_robin: bool,
}

impl Client {
    pub(super) fn read(reader: &mut Reader) -> SinkResult<Self> {
        let key = |name: &str| format!("properties.client.{name}");
        let mut duration = |name, seconds| -> SinkResult<_> {
            let given = reader.parse(&key(name), "a duration above 0, such as 30s", units::duration)?;
            Ok(given.unwrap_or(Duration::from_secs(seconds)))
        };
        let (connect_timeout, request_timeout) =
            (duration("connect-timeout", 10)?, duration("request-timeout", 30)?);
        let mut size = |name, default| -> SinkResult<_> {
            let size =
                reader.parse(&key(name), "a size above 0, such as 2mb", units::size)?.unwrap_or(default);
            if size > MAX_BUFFER_SIZE {
                reader.warnings.push(format!(
                    "`{}` has no effect beyond {}mb",
                    key(name),
                    MAX_BUFFER_SIZE / MB
                ));
            }
            Ok(size.min(MAX_BUFFER_SIZE))
        };
        let buffer_size = size("writer.buffer.memory-size", 32 * MB)?;
        let request_size = size("writer.request-max-size", 10 * MB)?;
        let batch_size = size("writer.batch-size", 2 * MB)?.min(request_size);

        let acks = reader.choose(&key("writer.acks"), &[("all", -1), ("-1", -1), ("1", 1), ("0", 0)])?;
        if acks != -1 {
            let key = key("writer.acks");
            reader
                .warnings
                .push(format!("with `{key}` = {acks}, checkpointed rows may be lost when a server fails"));
        }
        let window = |text: &str| text.parse().ok().filter(|window| (1..=MAX_WINDOW).contains(window));
        let window =
            reader.parse(&key("writer.max-inflight-requests-per-bucket"), "a number from 1 to 5", window)?;
        Ok(Self {
            id: reader.text(&key("id")).filter(|id| !id.is_empty()).unwrap_or("inlet").into(),
            login: Login::read(reader)?,
            connect_timeout,
            request_timeout,
            acks,
            batch_size,
            buffer_size,
            request_size,
            window: window.unwrap_or(MAX_WINDOW),
            creates_partitions: reader.choose(
                &key("writer.dynamic-create-partition.enabled"),
                &[("true", true), ("false", false)],
            )?,
            is_round_robin: reader
                .choose(&key("writer.bucket.no-key-assigner"), &[("sticky", false), ("round_robin", true)])?,
        })
    }
}
