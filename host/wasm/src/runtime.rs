//! What all plugins share: the compiler, the imports, and the clock that enforces deadlines.

use std::sync::Arc;
use std::time::Duration;

use inlet_core::{Context, Error, Result, Transform};
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Cache, CacheConfig, Config, Engine};

use crate::PluginConfig;
use crate::bindings::{Converter, ConverterPre};
use crate::converter::WasmConverter;
use crate::guest_state::GuestState;

/// How often a busy guest is interrupted to look at its deadline.
const TICK: Duration = Duration::from_millis(50);

pub struct PluginRuntime {
    engine: Engine,
    linker: Linker<GuestState>,
    /// Guests run on the caller's thread. This only drives timers, so that a guest asleep in WASI
    /// meets its deadline too.
    timers: Arc<tokio::runtime::Runtime>,
}

impl PluginRuntime {
    pub fn new() -> Result<Self> {
        let timers = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("plugin-timers")
            .enable_all()
            .build();
        let timers = Arc::new(timers.context(|| "can't start the plugins' timers")?);
        let set_up = || {
            let mut config = Config::new();
            // Without a writable cache folder, components are compiled at each start.
            config.epoch_interruption(true).cache(Cache::new(CacheConfig::new()).ok());
            let engine = Engine::new(&config)?;
            let mut linker = Linker::new(&engine);
            wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            Converter::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
            wasmtime::Result::<_>::Ok((engine, linker))
        };
        let (engine, linker) =
            set_up().map_err(|cause| Error::fatal(format!("can't start the plugins' runtime: {cause:#}")))?;
        let ticking = engine.clone();
        timers.spawn(async move {
            loop {
                tokio::time::sleep(TICK).await;
                ticking.increment_epoch();
            }
        });
        Ok(Self { engine, linker, timers })
    }

    /// Compiles it and opens a first instance, so that a bad plugin is refused before any data moves.
    pub fn load_converter(&self, config: PluginConfig) -> Result<Arc<dyn Transform>> {
        let refuse = |problem: &str, cause: wasmtime::Error| {
            Error::definition(format!("plugin `{}`: {problem}: {cause:#}", config.name))
                .with_fix("build it against the `converter` world of this release's wit folder")
        };
        let component = Component::from_binary(&self.engine, &config.component)
            .map_err(|cause| refuse("it isn't a valid component", cause))?;
        let linked = self
            .linker
            .instantiate_pre(&component)
            .and_then(ConverterPre::new)
            .map_err(|cause| refuse("it isn't a converter", cause))?;
        Ok(Arc::new(WasmConverter::new(config, linked, self.timers.clone())?))
    }
}
