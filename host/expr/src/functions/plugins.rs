//! Calls to the functions that plugins offer.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{BooleanArray, UInt32Array};
use arrow::compute::{filter, take};
use inlet_core::{DataType, ScalarFunction};

use super::{Function, MANY, fitted};
use crate::Remark;
use crate::bind::Site;
use crate::eval::{Node, Nulls};
use crate::remark::Checked;

/// By their names in upper case. They go before built-in ones, as Flink CDC's UDFs do.
pub type PluginFunctions = BTreeMap<String, Arc<dyn ScalarFunction>>;

/// Each name is kept for good, like a built-in one's.
pub(crate) fn declared(name: &str) -> &'static Function {
    static KNOWN: Mutex<BTreeMap<String, &'static Function>> = Mutex::new(BTreeMap::new());
    let make = || &*Box::leak(Box::new(Function { name: name.to_owned().leak(), arity: 0..=MANY, bind }));
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner).entry(name.to_owned()).or_insert_with(make)
}

fn bind(mut site: Site) -> Checked<Node> {
    let Some(function) = site.binder.settings.functions.get(site.name).cloned() else {
        return Err(site
            .binder
            .remark(site.offset, format!("no plugin offers `{}` any more", site.name))
            .into());
    };
    let (types, wide_decimals): (Vec<DataType>, _) = (
        site.arguments.iter().map(|argument| argument.data_type).collect(),
        site.binder.settings.wide_decimals,
    );
    for (index, &data_type) in types.iter().enumerate() {
        site.replace(index, |node| {
            if node.is_bare_null() { super::converted(node, data_type) } else { fitted(node, wide_decimals) }
        });
    }
    let returns = function
        .resolve(&types)
        .map_err(|error| Remark::of_error(site.binder.clause, site.offset, &error))?;
    site.null_aware(returns, Nulls::Anywhere, move |call| {
        // A row that a guard excludes mustn't reach the plugin.
        let wanted = call.wanted().filter(|wanted| wanted.count_set_bits() < call.rows);
        let mask = wanted.map(|wanted| BooleanArray::new(wanted.clone(), None));
        let mut arguments = Vec::new();
        for (&data_type, values) in types.iter().zip(call.arguments) {
            let column = values.clone().into_column(call.rows)?;
            arguments
                .push((data_type, mask.as_ref().map_or(Ok(column.clone()), |mask| filter(&column, mask))?));
        }
        let results =
            function.call(&arguments, returns, wanted.map_or(call.rows, |wanted| wanted.count_set_bits()))?;
        let Some(wanted) = wanted else { return Ok(results) };
        let mut places = 0..;
        Ok(take(
            &results,
            &wanted
                .iter()
                .map(|is_wanted| is_wanted.then(|| places.next()).flatten())
                .collect::<UInt32Array>(),
            None,
        )?)
    })
}
