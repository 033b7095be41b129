//! Clears the primary key, since the MySQL source takes no table without one.

use inlet_sdk::{Options, Plugin, Result, Shape, Table};

struct Keyless;

impl Plugin for Keyless {
    fn open(_options: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn reshape(&self, shape: &mut Shape, _previous: Option<&Table>) -> Result<()> {
        shape.output_mut().primary_key.clear();
        Ok(())
    }
}

inlet_sdk::export_transform!(Keyless);
