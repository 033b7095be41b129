//! Server-side encryption, from Paimon's and Hadoop's keys.

use http::{HeaderMap, HeaderValue};
use inlet_core::{Error, Result};

use crate::settings::Service;

/// Has no `Debug`, because the key may be the customer's own.
#[derive(Default)]
pub struct Encryption {
    /// For OSS, which wants them only on the request that makes an object.
    pub headers: HeaderMap,
    /// For S3, by object_store's names.
    pub options: Vec<(&'static str, String)>,
}

impl Encryption {
    pub fn of(
        service: Service,
        method: Option<String>,
        key: Option<String>,
        cipher: Option<String>,
    ) -> Result<Self> {
        let (method, cipher) = (method.map(|it| it.to_uppercase()), cipher.map(|it| it.to_uppercase()));
        match service {
            _ if method.is_none() && key.is_none() && cipher.is_none() => Ok(Self::default()),
            Service::Oss => {
                Self::of_oss(method.as_deref().unwrap_or("KMS"), key.as_deref(), cipher.as_deref())
            }
            Service::S3 if cipher.is_none() => Self::of_s3(method.as_deref(), key),
            Service::S3 => Err(unknown("remove `server-side-data-encryption`, which only OSS has")),
        }
    }

    fn of_oss(method: &str, key: Option<&str>, cipher: Option<&str>) -> Result<Self> {
        if !matches!((method, key, cipher), ("AES256" | "SM4", None, None) | ("KMS", _, None | Some("SM4"))) {
            return Err(unknown(
                "set `fs.oss.server-side-encryption` to AES256 or SM4 alone, or to KMS, which may have a key's id and the data encryption SM4",
            ));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in [
            ("x-oss-server-side-encryption", Some(method)),
            ("x-oss-server-side-encryption-key-id", key),
            ("x-oss-server-side-data-encryption", cipher),
        ] {
            if let Some(value) = value {
                headers
                    .insert(name, HeaderValue::from_str(value).map_err(|_| unknown("check the key's id"))?);
            }
        }
        Ok(Self { headers, ..Self::default() })
    }

    fn of_s3(method: Option<&str>, key: Option<String>) -> Result<Self> {
        let (method, key_name) = match (method, &key) {
            (Some("AES256"), None) => ("AES256", ""),
            (Some("SSE-KMS"), _) => ("aws:kms", "aws_sse_kms_key_id"),
            (Some("DSSE-KMS"), _) => ("aws:kms:dsse", "aws_sse_kms_key_id"),
            (Some("SSE-C"), Some(_)) => ("sse-c", "aws_sse_customer_key_base64"),
            _ => {
                return Err(unknown(
                    "set `s3.encryption.algorithm` to AES256 with no key, to SSE-KMS or DSSE-KMS, or to SSE-C with a key",
                ));
            }
        };
        let options = [("aws_server_side_encryption", method.to_owned())]
            .into_iter()
            .chain(key.map(|key| (key_name, key)));
        Ok(Self { options: options.collect(), ..Self::default() })
    }
}

fn unknown(fix: &str) -> Error {
    Error::definition("the settings for encryption name no method that Inlet has")
        .with_fix(format!("{fix}; or remove them, and set the bucket's default encryption"))
}
