#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = inlet_mysql::fuzzing::binlog(bytes);
});
