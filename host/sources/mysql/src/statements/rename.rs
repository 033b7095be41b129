//! RENAME TABLE. Only its outcome counts: which table has each name in the end.

use std::collections::BTreeMap;

use inlet_connector::{Remedy, Unlogged};
use inlet_core::{Result, TableName};

use super::{Effect, known};
use crate::schema::TableDefinition;
use crate::tables::Tables;
use crate::tables::shadows::Shadow;

/// `altered` is the renamed table, if the same statement has altered it.
pub fn follow(
    pairs: &[(TableName, TableName)],
    altered: Option<&TableDefinition>,
    tables: &mut Tables,
) -> Result<Vec<Effect>> {
    // For each name, the former name of the table that has it now.
    let mut holders: BTreeMap<TableName, Option<TableName>> = BTreeMap::new();
    for pair in pairs {
        let [from, to] =
            [&pair.0, &pair.1].map(|name| known(tables, name).unwrap_or(tables.stored_name(name.clone())));
        let former = holders.insert(from.clone(), None).unwrap_or(Some(from));
        holders.insert(to, former);
    }
    holders.retain(|name, former| former.as_ref() != Some(name));

    // The engine may refuse an effect, and the shadows must then be as they were.
    let (mut effects, mut shadows) = (Vec::new(), Vec::new());
    for (name, former) in &holders {
        tables.discovered.note_change(name);
        let definition = former
            .as_ref()
            .and_then(|former| Some(altered.unwrap_or(&tables.get(former)?.definition).clone()));
        let shadow = former.as_ref().and_then(|former| tables.shadows.get(&former.key())).cloned();
        match (tables.get(name).is_some(), former) {
            (true, None) => {
                let new_name =
                    holders.iter().find(|(_, former)| former.as_ref() == Some(name)).map(|(new, _)| new);
                // Under a helper's name it only waits for its successor.
                let new_name = new_name.filter(|new| tables.base_of(new).as_ref() != Some(name));
                effects
                    .extend(new_name.map(|new| Effect::Leave(name.clone(), format!("was renamed to {new}"))));
            }
            (true, Some(_)) if let Some(shadow) = shadow.clone().filter(|it| it.definition.name == *name) => {
                effects.push(Effect::Alter(shadow.definition));
                effects.extend(shadow.unlogged.into_iter().map(|why| Effect::OutOfStep(name.clone(), why)));
            }
            (true, Some(former)) => {
                let why = format!("{former} has taken its name");
                effects.extend(replace(name, definition, why, tables)?);
            }
            (false, _) if tables.base_of(name).is_some() => {
                let paused_keys = definition.map(|definition| Shadow { definition, unlogged: Vec::new() });
                shadows.push(Effect::Shadow(name.clone(), shadow.or(paused_keys)));
            }
            (false, Some(former))
                if tables.selects(name)
                    && (tables.copies() || tables.with_unknown_schema(name).is_some()) =>
            {
                match definition.filter(|_| tables.with_unknown_schema(name).is_none()) {
                    // First, while the engine still knows the former name.
                    Some(moved) => effects.insert(
                        0,
                        Effect::Move(former.clone(), TableDefinition { name: name.clone(), ..moved }),
                    ),
                    None => _ = tables.note_discovered(name),
                }
            }
            (false, Some(_)) if tables.selects(name) => effects.extend(take_over(name, definition, tables)?),
            (false, _) => {}
        }
    }
    effects.append(&mut shadows);
    Ok(effects)
}

/// Another table, with this definition if we know it, has taken a captured one's name.
fn replace(
    name: &TableName,
    definition: Option<TableDefinition>,
    why: String,
    tables: &mut Tables,
) -> Result<Vec<Effect>> {
    let has_key = tables.get(name).is_some_and(|old| !old.definition.primary_key.is_empty());
    let mut is_outdated = false;
    let (remedy, definition) = match (tables.copies(), definition) {
        (true, _) if has_key => return Ok(vec![Effect::Replace(name.clone(), why)]),
        // An append table may get no resnapshot, so no row from here on may be passed over.
        (true, None) => {
            let now = tables.describe_now(name)?;
            let head = now.as_ref().and_then(|now| now.described_at);
            is_outdated = head.map_or(Ok(false), |head| tables.changes_before(name, head))?;
            (Remedy::Replacement, now)
        }
        (true, known) => (Remedy::Replacement, known),
        (false, known) => (Remedy::Backfill, known),
    };
    let out_of_step = Effect::OutOfStep(name.clone(), Unlogged { remedy, ..Unlogged::new(&why) });
    let emptied =
        (remedy == Remedy::Replacement && tables.get(name).is_some()).then(|| Effect::Truncate(name.clone()));
    let successor = if is_outdated {
        Some(Effect::Replace(name.clone(), why))
    } else {
        take_over(name, definition, tables)?
    };
    Ok(emptied.into_iter().chain([out_of_step]).chain(successor).collect())
}

/// From here on, the name's rows are another table's, with no copy of those that it has.
fn take_over(
    name: &TableName,
    definition: Option<TableDefinition>,
    tables: &mut Tables,
) -> Result<Option<Effect>> {
    Ok(match (tables.get(name), definition) {
        (Some(old), Some(new)) => {
            Some(Effect::Alter(TableDefinition { may_await_key: false, ..new.succeeding(&old.definition) }))
        }
        (None, Some(new)) => {
            Some(Effect::Create(tables.capture(TableDefinition { name: name.clone(), ..new })?))
        }
        // Its first rows make it a discovered table.
        (Some(_), None) => Some(Effect::Leave(name.clone(), "was replaced".to_owned())),
        (None, None) => {
            tables.note_discovered(name);
            None
        }
    })
}
