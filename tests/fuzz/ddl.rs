#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| _ = inlet_mysql::fuzzing::statements(text));
