"""MSK and Event Hubs are imitated by Apache Kafka with plugins and limits. The signer is AWS's own.

It is given made-up keys, and has nowhere else to look for any.
"""

import os
import random
import subprocess
import sys
import time
from base64 import urlsafe_b64decode
from contextlib import closing
from pathlib import Path

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

from awoe.core.errors import UserError
from awoe.pipeline.cli.main import run
from awoe.pipeline.kafka.cluster import connect
from awoe.pipeline.kafka.msk import IamLogin
from awoe.pipeline.kafka.settings import client_settings, for_brokers
from awoe.pipeline.kafka.topics import Topic, ensure_topics, find_topics, topic_config
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.state.topic import CONFIG
from tests.pipeline.worker.rig import START_MS, Rig, Sent, stream
from tests.support.broker import JavaBroker, class_path
from tests.support.needs import need_java
from tests.support.processes import free_port, unique_name

IAM = """sasl.mechanism = AWS_MSK_IAM
sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required;
sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler
"""
OAUTH = """sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler
sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;
sasl.mechanism=OAUTHBEARER
"""
NOWHERE = {"bootstrap.servers": "127.0.0.1:1"}  # No client is made with it.


@pytest.fixture(autouse=True)
def made_up_keys(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")


def signed_url(login):
    return urlsafe_b64decode(login("")[0] + "==").decode()


@pytest.mark.parametrize("text", [IAM, OAUTH])
def test_either_file_of_awss_manual_is_taken(tmp_path, text):
    (file := tmp_path / "client.properties").write_text(text)
    expected = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
    assert for_brokers(client_settings(file, [])) == expected


@pytest.mark.parametrize("host", ["b-1.c.x.c2.kafka", "boot-x.c1.kafka-serverless"])
def test_the_region_is_that_of_the_brokers(host):
    login = IamLogin({"bootstrap.servers": f"{host}.us-east-2.amazonaws.com:9098"})  # It only signs.
    assert "%2Fus-east-2%2F" in signed_url(login)
    assert login("")[1] == pytest.approx(time.time() + 900, abs=60)


def test_a_named_profile_signs_and_an_old_token_is_renewed(tmp_path, monkeypatch, caplog):
    def set_key(key):
        lines = f"[team]\naws_access_key_id={key}\naws_secret_access_key=made-up\n"
        (tmp_path / "AWS_SHARED_CREDENTIALS_FILE").write_text(lines)

    set_key("FIRST")
    login = IamLogin(NOWHERE | {"sasl.jaas.config": 'IAMLoginModule required awsProfileName="team";'})
    set_key("SECOND")
    assert "=FIRST%2F" in signed_url(login)
    later = time.monotonic() + 700
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert "=SECOND%2F" in signed_url(login)
    (tmp_path / "AWS_SHARED_CREDENTIALS_FILE").unlink()
    later += 100
    assert "=SECOND%2F" in signed_url(login) and "cannot log in to MSK" in caplog.text


def test_a_named_role_signs(monkeypatch):
    """The signer is a fake here, since the real one would ask AWS for the role."""
    monkeypatch.setattr(
        MSKAuthTokenProvider, "generate_auth_token_from_role_arn", lambda *given: (given, 5_000)
    )
    login = IamLogin(NOWHERE | {"sasl.jaas.config": 'IAMLoginModule required awsRoleArn="arn:a/b";'})
    assert login("") == (("eu-west-1", "arn:a/b", "awoe"), 5)


@pytest.mark.parametrize(
    ("unset", "options", "cause"),
    [
        ("AWS_REGION", "", "set AWS_REGION"),
        ("AWS_ACCESS_KEY_ID", "", "no AWS credentials"),
        ("", "awsProfileName=absent", "(absent) could not be found"),
        ("", 'awsRoleSecretAccessKey="hunter2"', "put the rest in an AWS profile"),
    ],
)
def test_a_login_that_cannot_work_says_why(monkeypatch, unset, options, cause):
    monkeypatch.delenv(unset, raising=False)
    with pytest.raises(UserError) as refusal:
        IamLogin(NOWHERE | {"sasl.jaas.config": options})
    assert cause in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_a_missing_signer_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(UserError, match="extra `msk`"):
        IamLogin(NOWHERE)


def test_event_hubs_gets_no_lz4_and_the_user_has_the_last_word():
    servers = {"bootstrap.servers": "shop.servicebus.windows.net:9093"}  # The settings are only read.
    assert for_brokers(servers)["compression.type"] == "none"
    chosen = client_settings(None, ["compression.codec=gzip"]) | servers
    assert for_brokers(chosen)["compression.type"] == "gzip"
    assert "compression.type" not in for_brokers(NOWHERE)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    need_java("the managed broker")
    folder, listener = tmp_path_factory.mktemp("managed"), "listener.name.sasl_plaintext.oauthbearer.sasl"
    source = Path(__file__).with_name("Managed.java")
    subprocess.run(["javac", "-proc:none", "-cp", class_path(), "-d", folder / "plugins", source], check=True)
    broker = JavaBroker(folder)
    broker.plugins, broker.iam_servers = [folder / "plugins"], f"127.0.0.1:{free_port()}"
    for name in ("listeners", "advertised.listeners"):
        broker.settings[name] += f",SASL_PLAINTEXT://{broker.iam_servers}"
    broker.settings["listener.security.protocol.map"] += ",SASL_PLAINTEXT:SASL_PLAINTEXT"
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    broker.settings |= {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{listener}.jaas.config": f"{module} required;",
        f"{listener}.server.callback.handler.class": "Managed$Tokens",
        "create.topic.policy.class.name": "Managed$Policy",
        "socket.request.max.bytes": 1_046_528,
    }
    with broker:
        yield broker


@pytest.mark.slow
def test_a_worker_logs_in_with_iam_and_makes_do_with_the_settings_that_it_gets(
    broker, tmp_path, capfd, monkeypatch
):
    (file := tmp_path / "client.properties").write_text(IAM + "security.protocol=SASL_PLAINTEXT")
    with closing(Rig(broker.bootstrap_servers, tmp_path)) as rig:
        command = [
            "worker",
            "--topic",
            rig.topic,
            "--group",
            rig.group,
            "--metrics-port=0",
            "--exit-when-idle=0",
        ]
        command += [f"--kafka-config={file}", f"--bootstrap-servers={broker.iam_servers}"]
        junk = Sent(0, b"k", b"{" + random.Random(1).randbytes(997_000), START_MS)
        rig.send([junk, *stream(600)])
        assert run(command) == 0
        rig.assert_unbroken()
        assert f"created topic {rig.group}.state without segment.bytes, segment.ms" in capfd.readouterr().err
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "STRANGER")
        assert run(command) == 1
        assert "cannot log in to Kafka" in capfd.readouterr().err


@pytest.mark.slow
def test_a_state_topic_is_compacted_or_is_not_created(broker):
    cluster = connect({"bootstrap.servers": broker.bootstrap_servers})
    ensure_topics(cluster, [Topic("replicated", 1, CONFIG, replicas=1)])
    assert topic_config(cluster, "replicated")["cleanup.policy"] == "compact"
    with pytest.raises(UserError, match=r"bare .*cleanup\.policy.*create them first"):
        ensure_topics(cluster, [Topic("bare", 1, CONFIG)])
    assert find_topics(cluster, ["bare"]) == {}


@pytest.mark.slow
def test_no_request_is_larger_than_event_hubs_takes(broker):
    cluster, name = connect({"bootstrap.servers": broker.bootstrap_servers}), unique_name()
    ensure_topics(cluster, [Topic(name, 1)])
    transactions, noise = Transactions(cluster, name), random.Random(1).randbytes
    with transactions.transaction([], None):
        transactions.send(name, [None] * 3, [noise(size) for size in (1_039_000, 523_500, 523_500)])
    with pytest.raises(UserError, match="too large"), transactions.transaction([], None):
        transactions.send(name, [None], [noise(1_047_000)])
