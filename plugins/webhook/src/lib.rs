//! A sink.
