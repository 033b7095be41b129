"""Profiles and roles, with stand-ins for the services that give a role's keys."""

import json
from contextlib import closing

import pytest

from support.aws_roles import ARN, CONTAINER, PROOF, USER_KEY, USER_SECRET, AwsRoles
from support.inlet import run_inlet
from support.workload import Workload, writing

USER = f"aws_access_key_id = {USER_KEY}\naws_secret_access_key = {USER_SECRET}\n"


@pytest.fixture
def roles(bucket):
    with closing(AwsRoles(bucket.temporary())) as made:
        yield made


@pytest.fixture
def env(tmp_path, roles, proxy):
    """No keys, and every address is a stand-in's."""
    (tmp_path / "proof").write_text(f"{PROOF}\n")
    (tmp_path / ".aws").mkdir()
    return {
        "HOME": str(tmp_path),
        "AWS_CONFIG_FILE": "",
        "AWS_SHARED_CREDENTIALS_FILE": "",
        "AWS_ENDPOINT_URL": roles.url,
        "AWS_ENDPOINT_URL_S3": proxy.endpoint,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": roles.url,
    }


@pytest.fixture
def tables(bucket):
    """Lists a warehouse that has one table."""
    bucket.write("lake/shop.db/items/schema/schema-0", b"{}")
    return lambda env: run_inlet("table", "list", "--warehouse", bucket.url("lake"), env=env)


def identity(tmp_path):
    return {"AWS_ROLE_ARN": ARN, "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "proof")}


def assert_listed(result):
    assert result.succeeded().stdout.split() == ["shop.items"]


def test_a_profile_gives_keys_and_a_region(tables, env, bucket, proxy, tmp_path):
    keys = f"aws_access_key_id={bucket.access_key}\naws_secret_access_key = {bucket.secret_key}\n"
    (tmp_path / ".aws/credentials").write_text(f"# Ours.\n[default]\n{USER}\n[lake]\n{keys}")
    (tmp_path / ".aws/config").write_text("[profile lake]\nregion = eu-north-1\n")
    assert_listed(tables({**env, "AWS_PROFILE": "lake"}))
    assert "/eu-north-1/s3/" in proxy.requests[-1].headers["authorization"]

    tables(env).failed(1, "InvalidAccessKeyId")
    assert_listed(tables({**env, **bucket.through(proxy).environment()}))
    tables({**env, "AWS_PROFILE": "pond"}).failed(2, "pond", "AWS_PROFILE")


def test_a_profile_assumes_a_role_or_asks_a_program(tables, env, roles, tmp_path):
    (tmp_path / "keys").write_text(json.dumps({"Version": 1, **roles.keys("SessionToken")}))
    (tmp_path / ".aws/config").write_text(
        f"[profile user]\n{USER}"
        f"[profile role]\nrole_arn = {ARN}\nsource_profile = user\nexternal_id = a&b\n"
        f"[profile of-variables]\nrole_arn = {ARN}\ncredential_source = Environment\n"
        f"[profile program]\ncredential_process = cat '{tmp_path}/keys'\n"
        "[profile broken]\ncredential_process = echo s3cret >&2; false\n"
        "[profile sso]\nsso_session = corp\n"
    )
    user = {"AWS_ACCESS_KEY_ID": USER_KEY, "AWS_SECRET_ACCESS_KEY": USER_SECRET}
    assert_listed(tables({**env, "AWS_PROFILE": "role"}))
    assert roles.forms[0]["ExternalId"] == "a&b"
    assert_listed(tables({**env, **user, "AWS_PROFILE": "of-variables"}))
    assert_listed(tables({**env, "AWS_PROFILE": "program"}))
    broken = tables({**env, "AWS_PROFILE": "broken"}).failed(1, "credential_process")
    assert "s3cret" not in broken.stderr
    tables({**env, "AWS_PROFILE": "sso"}).failed(2, "sso_session", "export-credentials")


def test_throttling_by_sts_is_waited_out_and_a_refusal_is_named(tables, env, roles, tmp_path):
    env |= identity(tmp_path)
    # These take longer than a server that has never answered is waited for.
    roles.refusals = ["Throttling"] * 8 + ["IDPCommunicationError"]
    assert_listed(tables(env))
    assert not roles.refusals

    roles.refusals = ["InvalidIdentityToken"]
    assert PROOF not in tables(env).failed(1, "STS", "InvalidIdentityToken", "trust").stderr
    (tmp_path / "proof").unlink()
    tables(env).failed(1, str(tmp_path / "proof"))


def test_a_container_has_a_role(tables, env, roles, tmp_path):
    env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = roles.url + CONTAINER
    assert_listed(tables({**env, "AWS_CONTAINER_AUTHORIZATION_TOKEN": PROOF}))
    assert_listed(tables({**env, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": f"{tmp_path}/proof"}))
    tables(env).failed(1, "container", "401")
    assert set(roles.paths) == {CONTAINER}


def test_the_instance_is_asked_unless_that_is_turned_off(tables, env, roles, tmp_path):
    for name, value in identity(tmp_path).items():
        tables({**env, name: value, "AWS_EC2_METADATA_DISABLED": "true"}).failed(2, "credentials")
    assert not roles.paths

    env["AWS_EC2_METADATA_DISABLED"] = "false"
    assert_listed(tables(env))
    roles.has_sessions = False
    assert_listed(tables(env))
    tables({**env, "AWS_EC2_METADATA_V1_DISABLED": "true"}).failed(1, "metadata service", "404")


def test_a_roles_keys_are_renewed_during_a_run(db, pipeline, bucket, proxy, roles, env, tmp_path):
    workload = Workload.on_new_table(db, "items", keys=20)
    pipeline.use_bucket(bucket, through=proxy)
    for key in ("access-key", "secret-key"):
        del pipeline.sink[f"catalog.properties.s3.{key}"]
    roles.seconds = 4
    run = pipeline.follow(env={**env, **identity(tmp_path)})
    roles.refusals = ["Throttling"]
    roles.bucket = second = bucket.temporary()

    def is_renewed():
        commits = [request for request in proxy.requests if "/snapshot-" in request.path]
        return commits and second.access_key in commits[-1].headers["authorization"]

    with writing(workload):
        run.wait_until(is_renewed, "a commit with the new keys")
    pipeline.wait_in_sync()
    assert second.secret_key not in run.stop().stderr
