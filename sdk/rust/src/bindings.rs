//! The interface as `wit` defines it, for what the SDK doesn't wrap. The `converter` world is at the top.

wit_bindgen::generate!({
    path: "../../wit",
    world: "converter",
    pub_export_macro: true,
    default_bindings_module: "inlet_sdk::bindings",
    additional_derives: [PartialEq],
});

/// What the `transform` world adds. The linker merges the two, as one crate can't generate `process` twice.
pub mod transform {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "
            package inlet:sdk;
            world transform-additions {
                export inlet:plugin/schema@1.1.0;
                export inlet:plugin/functions@1.1.0;
            }
        ",
        world: "inlet:sdk/transform-additions",
        pub_export_macro: true,
        default_bindings_module: "inlet_sdk::bindings::transform",
        with: {
            "inlet:plugin/types@1.1.0": crate::bindings::inlet::plugin::types,
        },
    });
}

/// What the `sink` world exports.
#[cfg(feature = "sink")]
pub mod sink {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "
            package inlet:sdk-sink;
            world sink-additions {
                export inlet:plugin/destination@1.1.0;
            }
        ",
        world: "inlet:sdk-sink/sink-additions",
        pub_export_macro: true,
        default_bindings_module: "inlet_sdk::bindings::sink",
        additional_derives: [PartialEq],
        with: {
            "inlet:plugin/types@1.1.0": crate::bindings::inlet::plugin::types,
        },
    });
}
