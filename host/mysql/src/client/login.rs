//! The handshake.

use inlet_core::{Context as _, Error, Result};
use mysql_common::auth::plugins::{ChallengeResponsePlugin, Context};
use mysql_common::constants::CapabilityFlags;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse};
use mysql_common::proto::{MyDeserialize, MySerialize};

use super::{Login, Packets, check_packet};

const MAX_PACKET: u32 = 1 << 30;
/// The longest exchange is a switch of plugin, a key request and the password.
const MAX_STEPS: usize = 8;

struct Secrets<'a> {
    password: &'a str,
    scramble: Vec<u8>,
}

impl Context for &Secrets<'_> {
    fn pass(&self) -> &[u8] {
        self.password.as_bytes()
    }

    fn is_ipc_transport(&self) -> bool {
        false
    }

    fn is_tls_transport(&self) -> bool {
        false
    }

    fn scramble(&self) -> &[u8] {
        &self.scramble
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        None
    }
}

/// Gives the server's version.
pub fn log_in(packets: &mut Packets, login: &Login) -> Result<(u16, u16, u16)> {
    let not_mysql =
        || Error::fatal("it doesn't answer as MySQL does").with_fix("check `hostname` and `port`");
    let greeting = HandshakePacket::deserialize((), &mut ParseBuf(check_packet(packets.read()?)?))
        .map_err(|_| not_mysql())?
        .into_owned();
    let version = greeting.server_version_parsed().ok_or_else(not_mysql)?;
    if version.0 < 8 || greeting.server_version_str().contains("MariaDB") {
        return Err(Error::fatal(format!(
            "the version {} isn't supported yet",
            greeting.server_version_str()
        ))
        .with_fix("use MySQL 8.0 or later"));
    }

    let mut secrets = Secrets { password: &login.password, scramble: greeting.nonce() };
    let first_plugin = greeting.auth_plugin().filter(is_safe).unwrap_or(AuthPlugin::CachingSha2Password);
    let mut plugin = first_plugin.init().context(|| "can't log in")?;
    let proof = plugin.run(&secrets, &secrets.scramble).context(|| "can't log in")?;
    let capabilities = CapabilityFlags::CLIENT_PROTOCOL_41
        | CapabilityFlags::CLIENT_LONG_PASSWORD
        | CapabilityFlags::CLIENT_SECURE_CONNECTION
        | CapabilityFlags::CLIENT_TRANSACTIONS
        | CapabilityFlags::CLIENT_PLUGIN_AUTH;
    let user = Some(login.username.as_bytes());
    let mut response = Vec::new();
    HandshakeResponse::new(
        proof.data(),
        version,
        user,
        None::<&[u8]>,
        Some(first_plugin),
        capabilities,
        None,
        MAX_PACKET,
    )
    .serialize(&mut response);
    packets.reply(&response)?;

    for _ in 0..MAX_STEPS {
        let packet = check_packet(packets.read()?)?;
        let answer = match packet {
            [0x00, ..] => return Ok(version),
            [0x01, challenge @ ..] => plugin.run(&secrets, challenge),
            _ => {
                let switch =
                    AuthSwitchRequest::deserialize((), &mut ParseBuf(packet)).map_err(|_| not_mysql())?;
                if !is_safe(&switch.auth_plugin()) {
                    let name = String::from_utf8_lossy(switch.auth_plugin().as_bytes()).into_owned();
                    return Err(Error::fatal(format!(
                        "the login was refused, or needs the plugin {name}, which isn't supported"
                    ))
                    .with_fix(
                        "check `username`; its account must use caching_sha2_password or \
                         mysql_native_password",
                    ));
                }
                secrets.scramble = switch.plugin_data().to_vec();
                plugin = switch.auth_plugin().init().context(|| "can't log in")?;
                plugin.run(&secrets, &secrets.scramble)
            }
        };
        if let Some(answer) = answer.context(|| "can't log in")?.data() {
            packets.reply(answer)?;
        }
    }
    Err(not_mysql())
}

/// The others would send the password in the clear.
fn is_safe(plugin: &AuthPlugin<'_>) -> bool {
    matches!(plugin, AuthPlugin::CachingSha2Password | AuthPlugin::MysqlNativePassword)
}
