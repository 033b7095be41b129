//! Values that no row decides. The clock is read once for each batch.

use inlet_core::DataType;

use crate::bind::Site;
use crate::calendar::SECOND;
use crate::eval::{Input, Node, Nulls, Operation};
use crate::remark::Checked;

fn volatile(site: &mut Site, input: Input, data_type: DataType) -> Node {
    site.binder.formula.is_volatile = true;
    site.binder.formula.reads_clock |= matches!(input, Input::Now);
    Node { data_type, nulls: Nulls::Never, operation: Operation::Input(input) }
}

pub(super) fn uuid(mut site: Site) -> Checked<Node> {
    Ok(volatile(&mut site, Input::Uuid, DataType::STRING))
}

pub(super) fn now(mut site: Site) -> Checked<Node> {
    Ok(volatile(&mut site, Input::Now, DataType::TimestampLtz(3)))
}

pub(super) fn local_now(mut site: Site) -> Checked<Node> {
    let data_type = match site.name {
        "CURRENT_DATE" => DataType::Date,
        "LOCALTIMESTAMP" => DataType::Timestamp(3),
        _ => DataType::Time(0),
    };
    let zone = site.zone();
    of_now(site, data_type, move |now| zone.to_local(now))
}

pub(super) fn epoch_seconds(site: Site) -> Checked<Node> {
    of_now(site, DataType::BigInt, |now| now / SECOND)
}

fn of_now(
    site: Site,
    data_type: DataType,
    compute: impl Fn(i64) -> i64 + Send + Sync + 'static,
) -> Checked<Node> {
    Ok(Node::apply(data_type, Nulls::Never, vec![now(site)?], true, move |call| {
        let now = call.arguments[0].micros();
        call.longs(|row| Ok(Some(compute(now(row)))))
    }))
}
