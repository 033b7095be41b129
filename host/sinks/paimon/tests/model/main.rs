//! Random changes, checkpoints, crashes and maintenance over random options, against a plain map.
//!
//! `INLET_SEEDS=100..2000` tries more.

mod design;
mod lake;

use std::collections::BTreeMap;

use design::{Design, Rows};
use fastrand::Rng;
use inlet_core::Result;
use lake::{Crash, Lake};

const CHECKPOINTS: usize = 16;

#[test]
fn a_table_equals_a_map() {
    let seeds = std::env::var("INLET_SEEDS").unwrap_or("0..24".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut random = Rng::with_seed(seed);
        let design = Design::random(&mut random);
        println!("seed {seed}: {design:?}");
        try_out(&design, &mut random).unwrap();
    }
}

fn try_out(design: &Design, random: &mut Rng) -> Result<()> {
    let mut lake = Lake::new(design)?;
    let (mut rows, mut tags, may_crash) = (Rows::default(), BTreeMap::new(), random.bool());
    for round in 0..CHECKPOINTS {
        let mut changed = rows.clone();
        for _ in 0..random.usize(1..4) {
            let count = if random.u8(..8) == 0 { 300 } else { random.usize(1..20) };
            lake.write(&(0..count).flat_map(|_| design.change(&mut changed, random)).collect::<Vec<_>>())?;
        }
        let crash = random.choice(Crash::ALL).filter(|_| may_crash && round > 0 && random.u8(..3) == 0);
        if lake.checkpoint(crash)? {
            rows = changed;
        }
        let action = random.u8(..10);
        // Otherwise the next rows are written beside the commit. The first commit makes the table.
        if action < 6 || round == 0 {
            lake.finish_checkpoint()?;
        }
        if action < 3 {
            lake.finish_maintenance(action == 0)?;
        }
        if action < 3 || action < 6 && design.shows_rows_at_once() {
            assert_eq!(lake.rows(None)?, rows.sorted(), "after checkpoint {round}");
        }
        match action {
            1 | 2 => drop(tags.insert(lake.tag(format!("t{round}"))?, rows.clone())),
            3 => tags.pop_first().map_or(Ok(()), |(name, _)| lake.untag(&name))?,
            _ => {}
        }
        lake.follow_changelog()?;
    }
    lake.finish_checkpoint()?;
    lake.finish_maintenance(false)?;
    lake.follow_changelog()?;
    let orphans = lake.expire_everything()?;
    assert!(may_crash || orphans.is_empty(), "it left {orphans:?}");
    assert_eq!(lake.rows(None)?, rows.sorted());
    for (name, rows) in &tags {
        assert_eq!(lake.rows(Some(name))?, rows.sorted(), "in the tag {name}");
    }
    if design.has_exact_changelog() {
        assert_eq!(lake.downstream(), rows.sorted(), "by the changelog");
    }
    Ok(())
}
