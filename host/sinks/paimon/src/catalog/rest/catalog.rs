//! The catalog's databases and tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use inlet_core::{Result, TableName};
use ureq::http::Method;

use super::client::Client;
use super::rules;
use super::table::RestTable;
use crate::catalog::{Catalog, CatalogTable, Latest};
use crate::format::schema::Schema;

pub struct RestCatalog {
    pub client: Arc<Client>,
}

impl RestCatalog {
    fn table(&self, name: &TableName, first: Option<Schema>) -> Result<RestTable> {
        crate::catalog::check_table_name(name, &[])?;
        Ok(RestTable::new(self.client.clone(), name.clone(), first))
    }
}

impl Catalog for RestCatalog {
    fn describe(&self) -> String {
        self.client.describe()
    }

    fn connect(&self) -> Result<BTreeMap<String, String>> {
        let config = self.client.config()?;
        Ok(config.for_storage(config.recommended.clone()))
    }

    fn orders_commits(&self) -> bool {
        true
    }

    fn writes_schemas(&self) -> bool {
        true
    }

    fn tables(&self) -> Result<Vec<TableName>> {
        let mut names = Vec::new();
        for database in self.client.list(self.client.call(Method::GET, ["databases"])?, "databases")? {
            if database != "sys" {
                let call = self.client.call(Method::GET, ["databases", &database, "tables"])?;
                let tables = self.client.list(call.with_parameter("tableType", "table"), "tables")?;
                names.extend(tables.into_iter().map(|table| TableName::new(&database, table)));
            }
        }
        Ok(names)
    }

    fn names_in(&self, database: &str) -> Result<Vec<String>> {
        self.client.list(self.client.call(Method::GET, ["databases", database, "tables"])?, "tables")
    }

    fn find(&self, name: &TableName) -> Result<Option<Arc<dyn CatalogTable>>> {
        let table = self.table(name, None)?;
        Ok(table.look_up()?.map(|_| Arc::new(table) as _))
    }

    fn plan(&self, name: &TableName, first: Schema) -> Result<Arc<dyn CatalogTable>> {
        Ok(Arc::new(self.table(name, Some(first))?))
    }

    fn check(&self, name: &TableName, old: Option<&Schema>, new: &Schema) -> Result<()> {
        let table = self.table(name, None)?;
        let has_snapshots =
            || Ok(table.look_up()?.is_some() && !matches!(table.latest_snapshot()?, Latest::None));
        old.map_or_else(|| rules::check_new(new), |old| rules::check_change(old, new, has_snapshots))
    }
}
