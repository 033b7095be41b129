"""Encrypted connections, with the options that Flink CDC's users write."""

import shutil
from contextlib import ExitStack
from functools import cache

import pytest

from support import certificates
from support.certificates import AUTHORITY, STORE_PASSWORD, THIS_HOST, Identity, issue, joined
from support.mysql import GRANTS, GTID_FLAGS, HOST, PASSWORD, MySqlServer
from support.verify import Verification

JDBC = "jdbc.properties."
DEBEZIUM = "debezium.database.ssl."

# That build has nothing newer than TLS 1.1. test_server_quirks.py has what then happens.
pytestmark = pytest.mark.not_on("5.7")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder of certificates and stores. The servers trust `ca`."""
    folder = tmp_path_factory.mktemp("certificates")
    ca, other_ca = (issue(folder, name, None, AUTHORITY) for name in ("ca", "other-ca"))
    issue(folder, "server", ca, THIS_HOST)
    issue(folder, "elsewhere", ca, "subjectAltName=DNS:elsewhere.invalid")
    issue(folder, "version-1", ca)
    issue(folder, "expired", ca, THIS_HOST, days=-1)
    issue(folder, "self-signed", None, f"{THIS_HOST}\n{AUTHORITY}")
    middle = issue(folder, "middle", ca, AUTHORITY)
    chained = issue(folder, "chained", middle, THIS_HOST)
    joined(chained.certificate, chained.certificate, middle.certificate)
    # MySQL checks its own certificate against those that it trusts.
    joined(folder / "authorities.pem", ca.certificate, middle.certificate)
    joined(folder / "bundle.pem", other_ca.certificate, ca.certificate)
    certificates.trust_store(folder / "trust.jks", "JKS", ca)
    certificates.trust_store(folder / "trust.p12", "PKCS12", ca)

    usage = "extendedKeyUsage=clientAuth"
    client, stranger = issue(folder, "client", ca, usage), issue(folder, "x", other_ca, usage)
    joined(folder / "keys.pem", client.key, client.certificate)
    joined(folder / "stranger.pem", stranger.certificate, stranger.key)
    joined(folder / "keys-version-1.pem", folder / "version-1.pem", folder / "version-1.key")
    pkcs12 = certificates.pkcs12_key_store(folder / "keys.p12", client)
    certificates.pkcs12_key_store(folder / "keys-old.p12", client, old_ciphers=True)
    certificates.jks_key_store(folder / "keys.jks", pkcs12)
    return folder


def shown_by(version, files):
    return Identity(files / f"shown-{version}.pem", files / f"shown-{version}.key")


def install(name, version, files):
    shown = shown_by(version, files)
    shutil.copy(files / f"{name}.pem", shown.certificate)
    shutil.copy(files / f"{name}.key", shown.key)


@pytest.fixture(scope="module")
def tls_server(files, tmp_path_factory):
    with ExitStack() as stack:

        @cache
        def start(version):
            install("server", version, files)
            shown = shown_by(version, files)
            flags = [
                *GTID_FLAGS,
                f"--ssl-ca={files / 'authorities.pem'}",
                f"--ssl-cert={shown.certificate}",
                f"--ssl-key={shown.key}",
            ]
            folder = tmp_path_factory.mktemp("mysql")
            return stack.enter_context(MySqlServer(version, folder, flags))

        yield start


@pytest.fixture
def server(request, server, tls_server):
    return server if request.node.get_closest_marker("own_server") else tls_server(server.version)


@pytest.fixture
def show(db, server, files):
    """Has the server show another certificate, until the test ends."""

    def switch(name):
        install(name, server.version, files)
        db.execute("FLUSH SSL" if server.is_mariadb else "ALTER INSTANCE RELOAD TLS")

    yield switch
    switch("server")


@pytest.fixture(autouse=True)
def account(db, pipeline):
    """It can't log in without TLS, so a run that works has encrypted every connection."""
    db.create_items()
    user = pipeline.source["username"] = f"{db.name}_reader"
    db.execute(
        f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}' REQUIRE SSL",
        f"GRANT {GRANTS} ON *.* TO {user}",
    )
    return user


def jdbc(mode, trusted=None, keys=None, password=STORE_PASSWORD):
    options = {f"{JDBC}sslMode": mode}
    for kind, store in (("trust", trusted), ("client", keys)):
        if store:
            options[f"{JDBC}{kind}CertificateKeyStoreUrl"] = f"file:{store}"
            if store.suffix != ".pem":
                options[f"{JDBC}{kind}CertificateKeyStorePassword"] = password
    return options


def debezium(mode, trusted=None, keys=None, password=STORE_PASSWORD):
    options = {f"{DEBEZIUM}mode": mode.lower()}
    for kind, store in (("truststore", trusted), ("keystore", keys)):
        if store:
            options[f"{DEBEZIUM}{kind}"] = str(store)
            if store.suffix != ".pem":
                options[f"{DEBEZIUM}{kind}.password"] = password
    return options


def assert_connects(pipeline, options):
    pipeline.source.update(options)
    assert pipeline.catch_up().copied == 3


def assert_refused(pipeline, options, *mentions, code=1):
    pipeline.source.update(options)
    result = pipeline.attempt().failed(code, *mentions)
    assert pipeline.lake_tables() == set()
    return result


@pytest.mark.all_servers
def test_the_copy_and_the_stream_run_over_a_verified_connection(db, pipeline, link, files, account):
    db.execute(f"ALTER USER {account} REQUIRE SUBJECT '/CN=client'")
    stores = ("VERIFY_IDENTITY", files / "trust.jks", files / "keys.jks")
    pipeline.source.update({**jdbc(*stores), **debezium(*stores)})
    db.add_items(range(4, 3000))
    run = pipeline.follow()
    link.cut_after(30_000)
    db.add_items(range(3000, 6000))

    pipeline.wait_in_sync()
    result = run.stop()
    assert (link.cuts, result.copied + result.applied) == (1, 5999)
    assert STORE_PASSWORD not in result.stderr


@pytest.mark.all_servers
def test_with_no_option_the_copy_the_stream_and_each_command_use_tls(db, pipeline):
    assert not pipeline.check().errors
    assert pipeline.catch_up().copied == 3
    db.add_items([4])
    assert pipeline.catch_up().applied == 1
    pipeline.assert_in_sync()
    Verification(pipeline).assert_equal()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {f"{JDBC}useSSL": True},
        {f"{JDBC}useSSL": "true", f"{JDBC}requireSSL": "true"},
        {f"{JDBC}useSSL": True, f"{JDBC}verifyServerCertificate": False},
        {f"{JDBC}useSSL": False, f"{JDBC}sslMode": "REQUIRED"},
        jdbc("PREFERRED"),
        jdbc("required"),
        debezium("preferred"),
        debezium("required"),
    ],
    ids=str,
)
def test_encryption_alone_takes_any_certificate(pipeline, show, options):
    show("version-1")
    assert_connects(pipeline, options)


@pytest.mark.parametrize("spelling", [jdbc, debezium])
@pytest.mark.parametrize("store", ["trust.jks", "trust.p12", "bundle.pem"])
def test_each_kind_of_trust_store(pipeline, files, spelling, store):
    assert_connects(pipeline, spelling("VERIFY_IDENTITY", files / store))


@pytest.mark.parametrize(
    ("spelling", "store"),
    [
        (debezium, "keys.jks"),
        (jdbc, "keys.p12"),
        (debezium, "keys-old.p12"),
        (jdbc, "keys.pem"),
        (jdbc, "keys-version-1.pem"),
    ],
)
def test_each_kind_of_key_store(db, pipeline, files, account, spelling, store):
    db.execute(f"ALTER USER {account} REQUIRE X509")
    assert_connects(pipeline, spelling("VERIFY_CA", files / "ca.pem", files / store))


@pytest.mark.parametrize("url", ["file://{}/trust store", "file:{}/trust%20store", "trust store"])
def test_a_store_is_known_by_its_content_and_found_beside_the_file(pipeline, files, tmp_path, url):
    shutil.copy(files / "trust.jks", tmp_path / "trust store")
    location = {f"{JDBC}trustCertificateKeyStoreUrl": url.format(tmp_path)}
    assert_connects(pipeline, {**jdbc("VERIFY_CA", files / "trust.jks"), **location})


@pytest.mark.parametrize(
    ("shown", "mode", "trusted"),
    [
        ("elsewhere", "VERIFY_CA", "ca.pem"),
        ("chained", "VERIFY_IDENTITY", "ca.pem"),
        ("self-signed", "VERIFY_IDENTITY", "self-signed.pem"),
        # What the steps in MySQL's manual make.
        ("version-1", "VERIFY_CA", "ca.pem"),
    ],
)
def test_a_certificate_that_passes(pipeline, files, show, shown, mode, trusted):
    show(shown)
    assert_connects(pipeline, jdbc(mode, files / trusted))


@pytest.mark.parametrize(
    ("shown", "spelling", "mode", "trusted", "mention"),
    [
        ("server", jdbc, "VERIFY_CA", "other-ca.pem", "trust"),
        ("server", debezium, "VERIFY_IDENTITY", "other-ca.pem", "trust"),
        ("server", jdbc, "VERIFY_CA", None, "trust"),
        ("version-1", jdbc, "VERIFY_CA", "other-ca.pem", "trust"),
        ("self-signed", jdbc, "VERIFY_CA", "ca.pem", "trust"),
        ("elsewhere", jdbc, "VERIFY_IDENTITY", "ca.pem", HOST),
        ("elsewhere", debezium, "VERIFY_IDENTITY", "ca.pem", HOST),
        ("version-1", jdbc, "VERIFY_IDENTITY", "ca.pem", HOST),
        # MySQL refuses to load one.
        pytest.param(
            "expired", jdbc, "VERIFY_CA", "ca.pem", "expired", marks=pytest.mark.only_on("mariadb")
        ),
    ],
)
def test_a_certificate_that_fails(pipeline, files, show, shown, spelling, mode, trusted, mention):
    show(shown)
    assert_refused(pipeline, spelling(mode, trusted and files / trusted), "certificate", mention)


def test_the_older_options_verify_too(pipeline, files):
    options = {f"{JDBC}useSSL": True, f"{JDBC}verifyServerCertificate": True}
    url = f"{JDBC}trustCertificateKeyStoreUrl"
    assert_refused(pipeline, {**options, url: f"file:{files}/other-ca.pem"}, "certificate")
    assert_connects(pipeline, {url: f"file:{files}/ca.pem"})


@pytest.mark.parametrize(("strict", "lax"), [(jdbc, debezium), (debezium, jdbc)])
def test_of_two_modes_the_stricter_holds(pipeline, files, strict, lax):
    options = {**strict("VERIFY_CA", files / "other-ca.pem"), **lax("REQUIRED")}
    assert_refused(pipeline, options, "certificate")


@pytest.mark.parametrize("keys", [None, "stranger.pem"])
def test_a_client_certificate_that_is_missing_or_unknown(db, pipeline, files, account, keys):
    db.execute(f"ALTER USER {account} REQUIRE X509")
    pipeline.source["connect.max-retries"] = 0
    assert_refused(pipeline, jdbc("REQUIRED", keys=keys and files / keys), "certificate")


@pytest.mark.parametrize(
    ("role", "store"),
    [
        ("trusted", "trust.jks"),
        ("trusted", "trust.p12"),
        ("keys", "keys.jks"),
        ("keys", "keys.p12"),
        ("trusted", "missing.jks"),
        ("trusted", "ca.csr"),
    ],
)
def test_a_store_that_cannot_be_opened_is_named(pipeline, files, role, store):
    options = jdbc("VERIFY_CA", **{role: files / store}, password="not-the-secret")
    assert "not-the-secret" not in assert_refused(pipeline, options, store, code=2).stderr


def test_a_key_store_needs_a_key(pipeline, files):
    assert_refused(pipeline, jdbc("REQUIRED", keys=files / "ca.pem"), "no private key", code=2)


def test_an_unknown_mode_is_refused(pipeline):
    assert_refused(pipeline, jdbc("VERIFY"), "sslMode", "VERIFY_CA", code=2)


@pytest.mark.parametrize("options", [jdbc("DISABLED"), {f"{JDBC}useSSL": False}], ids=str)
def test_a_server_that_insists_on_tls_names_the_option(db, pipeline, account, options):
    db.execute(f"ALTER USER {account} REQUIRE NONE")
    with db.setting("require_secure_transport", True, "GLOBAL"):
        # MariaDB 10.11 answers as it does to a wrong password.
        assert_refused(pipeline, options, "TLS" if db.server.version == "mariadb" else "sslMode")


@pytest.mark.mysql_only
@pytest.mark.own_server("--tls-version=TLSv1.2")
def test_the_certificates_that_mysql_makes_for_itself(server, db, pipeline, account, tmp_path):
    db.execute(f"ALTER USER {account} REQUIRE X509")
    made = server.data_dir
    keys = joined(tmp_path / "keys.pem", made / "client-cert.pem", made / "client-key.pem")
    assert_refused(pipeline, jdbc("VERIFY_IDENTITY", made / "ca.pem", keys), "certificate")
    assert_connects(pipeline, jdbc("VERIFY_CA", made / "ca.pem", keys))


@pytest.mark.only_on("mariadb")
@pytest.mark.own_server("--skip-ssl")
def test_only_a_preference_falls_back_to_no_encryption(db, pipeline, account):
    db.execute(f"ALTER USER {account} REQUIRE NONE")
    assert_refused(pipeline, {f"{JDBC}useSSL": True, f"{JDBC}requireSSL": True}, "TLS")
    del pipeline.source[f"{JDBC}useSSL"], pipeline.source[f"{JDBC}requireSSL"]
    assert_refused(pipeline, jdbc("REQUIRED"), "TLS")
    assert_connects(pipeline, jdbc("PREFERRED"))
    del pipeline.source[f"{JDBC}sslMode"]
    db.add_items([4])
    assert pipeline.catch_up().applied == 1


def test_other_driver_options_are_said_to_have_no_effect(pipeline):
    keys = [f"{JDBC}tcpKeepAlive", "debezium.snapshot.locking.mode"]
    pipeline.source.update({**jdbc("REQUIRED"), keys[0]: True, keys[1]: "none"})
    said = pipeline.catch_up().stderr
    assert "no effect" in said
    assert all(key in said for key in keys)
