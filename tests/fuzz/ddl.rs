#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = inlet_mysql::fuzzing::statements(text);
});
