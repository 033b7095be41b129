//! The addresses and tokens that both the API and its client use.

pub const TOKEN_VARIABLE: &str = "INLET_TOKEN";

pub const READ_TOKEN_VARIABLE: &str = "INLET_READ_TOKEN";

pub fn token() -> Option<String> {
    token_in(TOKEN_VARIABLE)
}

pub fn token_in(variable: &str) -> Option<String> {
    std::env::var(variable).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// A port alone is one on loopback.
pub fn with_host(address: &str) -> String {
    match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) => format!("127.0.0.1:{port}"),
        Err(_) => address.to_owned(),
    }
}
