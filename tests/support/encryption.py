"""Kinds of server-side encryption: the options that ask for each, and the headers that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from .faulty_proxy import Request
from .minio import KMS_KEY_ID


@dataclass(frozen=True)
class Encryption:
    options: dict[str, str]
    headers: dict[str, str]

    @property
    def is_oss(self) -> bool:
        return all(key.startswith("fs.oss.") for key in self.options)

    def assert_asked_for(self, requests: Sequence[Request]) -> None:
        """Each request that makes an object must have the headers, and no other may."""
        assert any(_makes_an_object(request) for request in requests)
        for request in requests:
            sent = {name: value for name, value in request.headers.items() if "encryption" in name}
            assert sent == (self.headers if _makes_an_object(request) else {}), request


def _makes_an_object(request: Request) -> bool:
    is_whole = request.method == "PUT" and "uploadId" not in request.query
    return is_whole or (request.method == "POST" and "uploads" in request.query)


ENCRYPTIONS = {
    "s3-aes": Encryption(
        {"s3.encryption.algorithm": "AES256"}, {"x-amz-server-side-encryption": "AES256"}
    ),
    "s3-kms": Encryption(
        {"s3.encryption.algorithm": "SSE-KMS", "s3.encryption.key": KMS_KEY_ID},
        {
            "x-amz-server-side-encryption": "aws:kms",
            "x-amz-server-side-encryption-aws-kms-key-id": KMS_KEY_ID,
        },
    ),
    "oss-aes": Encryption(
        {"fs.oss.server-side-encryption": "AES256"}, {"x-oss-server-side-encryption": "AES256"}
    ),
    "oss-kms": Encryption(
        {
            "fs.oss.server-side-encryption": "KMS",
            "fs.oss.server-side-encryption-key-id": KMS_KEY_ID,
            "fs.oss.server-side-data-encryption": "SM4",
        },
        {
            "x-oss-server-side-encryption": "KMS",
            "x-oss-server-side-encryption-key-id": KMS_KEY_ID,
            "x-oss-server-side-data-encryption": "SM4",
        },
    ),
}
