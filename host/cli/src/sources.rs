//! Makes the source that a pipeline file names, of one server or several.

use inlet_config::Options;
use inlet_connector::{BuiltSource, SourceSetup, SourceTraits};
use inlet_core::{Error, ServerId};
use inlet_engine::{SOURCE_ID, Servers};

use crate::connectors::{REGISTRY, type_of};

pub fn build(sections: Vec<Options>, setup: &SourceSetup<'_>) -> Option<BuiltSource> {
    let (mut built, mut ids, is_list) = (Vec::new(), Vec::new(), sections.len() > 1);
    let names: Vec<_> = REGISTRY.sources.iter().map(|connector| connector.name).collect();
    for (place, section) in (0..).zip(sections) {
        let id = ServerId(section.number(SOURCE_ID.name).unwrap_or(place));
        if ids.contains(&id) {
            let problem = Error::definition(format!("an earlier source has the id {id}"));
            section.refuse(SOURCE_ID.name, problem.with_fix("give each source an `id` of its own"));
        }
        let connector = type_of(&section, &names).and_then(|name| REGISTRY.source(name));
        if (is_list || id != ServerId::FIRST) && connector.is_some_and(|connector| connector.is_batch_only) {
            let problem = Error::definition("only MySQL sources may be several, or have an `id`");
            section.refuse("type", problem.with_fix("give this source a pipeline of its own"));
        }
        ids.push(id);
        built.push(connector.and_then(|connector| (connector.build)(section, setup)));
    }
    let mut built = built.into_iter().collect::<Option<Vec<_>>>()?;
    if ids == [ServerId::FIRST] {
        return built.pop();
    }
    let (sources, traits): (Vec<_>, Vec<_>) = built.into_iter().map(|one| (one.source, one.traits)).unzip();
    Some(BuiltSource {
        traits: SourceTraits { selection: None, ..traits.into_iter().reduce(SourceTraits::joined)? },
        source: Box::new(Servers::new(ids.into_iter().zip(sources).collect())),
    })
}
