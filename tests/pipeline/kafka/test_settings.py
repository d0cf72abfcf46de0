import pytest

from awoe.core.errors import UserError
from awoe.pipeline.kafka.settings import client_settings, redact

CLEAN = {"security.protocol": "SASL_SSL", "sasl.username": "ada", "sasl.password": "p=a:s s#1"}


@pytest.mark.parametrize(
    "text",
    [
        "security.protocol=SASL_SSL\nsasl.username=ada\nsasl.password=p=a:s s#1",
        "security.protocol='SASL_SSL'\nsasl.username=\"ada\"\nsasl.password='p=a:s s#1'",
        "\ufeff# Ours\r\n\r\n  Security.Protocol = SASL_SSL \r\n! old\r\nsasl.username: ada\r\n"
        "sasl.password\tp=a:s s#1\r\n",
        "security.protocol=SASL_SSL\nsasl.jaas.config=org.example.PlainLoginModule required \\\n"
        "  username='ada' \\\n  password=\"p=a:s s#1\";\n",
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    file = tmp_path / "client.properties"
    file.write_bytes(text.encode())
    assert client_settings(file, []) == CLEAN


def test_the_command_line_overrides_the_file_under_either_name(tmp_path):
    file = tmp_path / "client.properties"
    file.write_text("sasl.mechanisms=PLAIN\nacks=all\n")
    assert client_settings(file, ["sasl.mechanism=GSSAPI"]) == {"sasl.mechanism": "GSSAPI", "acks": "all"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"acks=all\nhunter2\n", "line 2: expected"),
        (
            b"sasl.jaas.config=Krb5LoginModule required keyTab='hunter2';",
            "line 1: sasl.jaas.config is for Java",
        ),
        ("sasl.password=hunter2".encode("utf-16"), "not UTF-8"),
        (None, "cannot read"),
    ],
)
def test_a_broken_file_is_located_but_not_quoted(tmp_path, content, cause):
    file = tmp_path / "client.properties"
    if content:
        file.write_bytes(content)
    with pytest.raises(UserError, match=cause) as refusal:
        client_settings(file, [])
    assert "hunter2" not in str(refusal.value)


def test_secrets_are_taken_out_of_a_message():
    assert redact("ada gave\n'p=a:s s#1'", CLEAN) == "ada gave '[sasl.password]'"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("sasl.password=first-half\nhunter2==", "line 3: the Kafka client does not know this setting"),
        ("security.protocol=SASL_SSL sasl.password=hunter2", "line 2: the Kafka client does not accept"),
        ("debug=all,hunter2", "does not accept this value for debug"),
        ("bootstrap.servers=ada:hunter2@127.0.0.1:1", "line 2: bootstrap.servers takes HOST:PORT"),
        ("ssl.truststore.password=a\nssl.truststore.location=hunter2", "line 2: the Kafka client does not"),
        ("ssl.truststore.location=hunter2", "use `ssl.ca.location`"),
        ("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=hunter2", "mechanism: [sasl.mechanism]"),
        ("schema.registry.url=http://ada:hunter2@127.0.0.1:1,hunter2", "schema registry's settings"),
    ],
)
def test_no_value_or_stray_line_of_a_file_is_printed(awoe, bootstrap_servers, tmp_path, lines, cause):
    file = tmp_path / "client.properties"
    file.write_text(f"bootstrap.servers={bootstrap_servers}\n{lines}\n")
    printed = awoe("worker", "--topic=t", "--metrics-port=0", "--kafka-config", file, status=1)
    assert cause in printed.err
    assert "hunter2" not in printed.out + printed.err
