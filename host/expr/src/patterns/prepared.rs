//! An argument that must be compiled before use: once if it's constant, and otherwise as its values come.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use arrow::array::AsArray;
use inlet_core::Result;

use crate::Remark;
use crate::bind::Site;
use crate::eval::{Call, Values};
use crate::remark::Checked;

const MAX_REMEMBERED: usize = 64;

type Compile<T> = Box<dyn Fn(&str) -> Result<T> + Send + Sync>;

pub(crate) enum Prepared<T> {
    Fixed(T),
    Varying { argument: usize, compile: Compile<T> },
}

impl<T> Prepared<T> {
    pub fn new(
        site: &Site,
        argument: usize,
        compile: impl Fn(&str) -> Result<T> + Send + Sync + 'static,
    ) -> Checked<Self> {
        match site.constant(argument).map(|text| compile(text.texts()(0))) {
            Some(Ok(fixed)) => Ok(Self::Fixed(fixed)),
            Some(Err(error)) => {
                let remark = site.remark(argument, error.to_string());
                Err(Remark { fix: error.fix().map(str::to_owned), ..remark }.into())
            }
            None => Ok(Self::Varying { argument, compile: Box::new(compile) }),
        }
    }

    pub fn fixed(&self) -> Option<&T> {
        match self {
            Self::Fixed(fixed) => Some(fixed),
            Self::Varying { .. } => None,
        }
    }

    pub fn reader<'a>(&'a self, call: &Call<'a>) -> Reader<'a, T> {
        Reader { prepared: self, arguments: call.arguments, remembered: HashMap::new() }
    }
}

pub(crate) struct Reader<'a, T> {
    prepared: &'a Prepared<T>,
    arguments: &'a [Values],
    remembered: HashMap<&'a str, T>,
}

impl<T> Reader<'_, T> {
    #[inline]
    pub fn at(&mut self, row: usize) -> Result<&T> {
        let (texts, compile) = match self.prepared {
            Prepared::Fixed(fixed) => return Ok(fixed),
            Prepared::Varying { argument, compile } => (&self.arguments[*argument], compile),
        };
        if self.remembered.len() == MAX_REMEMBERED {
            self.remembered.clear();
        }
        let text = texts.array.as_string::<i32>().value(texts.index(row));
        Ok(match self.remembered.entry(text) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(compile(text)?),
        })
    }
}
