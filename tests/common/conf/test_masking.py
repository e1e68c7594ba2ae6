import pytest

from howdah_common.conf.masking import MASK, masked, masked_words


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("url", "postgresql://ada:hunter2@db/sales", "postgresql://ada:*@db/sales"),
        ("url", "mysql://ada@corp:hun@ter/2@db:3306/a", "mysql://ada@corp:*@db:3306/a"),
        ("url", "postgresql://db/a?password=hunter2&ssl=1", "postgresql://db/a?password=*&ssl=1"),
        ("dsn", "UID=ada;PWD=hunter2;DSN=a", "UID=ada;PWD=*;DSN=a"),
        ("fs.s3a.secret.key", "hunter2", "*"),
        *((name, "hunter2", "*") for name in ("pwd", "DB_PASS", "pw", "passphrase", "apiKey")),
        ("fs.azure.account.key.sales", "hunter2", "*"),
        ("dsn", "host=db password = 'hun ter2' port=1", "host=db password = * port=1"),
        ("dsn", "PWD={hun;ter2};DSN=a", "PWD=*;DSN=a"),
        ("login", r'{"password": "hun\"ter2", "user": "a"}', '{"password": *, "user": "a"}'),
        ("url", "https://host/a?api_key=hunter2&page=2", "https://host/a?api_key=*&page=2"),
        *((name, "2", "2") for name in ("passes", "bypass", "key", "stream.num.map.output.key")),
        ("tokenizer", "http://host:80/a", "http://host:80/a"),
        *((name, "Bearer abc", "*") for name in ("auth", "basicAuth", "HTTP_AUTH", "Cookie")),
        *((name, "abc", "*") for name in ("license_key", "sas", "jwt", "X-Amz-Signature")),
        ("STRIPE_KEY", "4eC39HqLyjWDarjtT1zdp7dc", "*"),
        ("url", "https://h/p?sig=abc", "https://h/p?sig=*"),
        ("url", "https://h/p?X-Amz-Signature=abc&x=1", "https://h/p?X-Amz-Signature=*&x=1"),
        ("url", "https://h/p?key=0123456789abcdefg", "https://h/p?key=*"),
        ("url", "https://h/p;jsessionid=abc", "https://h/p;jsessionid=*"),
        ("url", "https://abc@github.com/a.git", "https://*@github.com/a.git"),
        ("url", "https://ada@corp:abc@h/a", "https://ada@corp:*@h/a"),
        ("url", "https://hooks.slack.com/services/T0/B0/abc", "https://hooks.slack.com/services/*"),
        ("url", "jdbc:oracle:thin:ada/abc@db:1521", "jdbc:oracle:thin:ada/*@db:1521"),
        ("dsn", "ada:abc@tcp(db)/sales", "ada:*@tcp(db)/sales"),
        ("dsn", "Endpoint=sb://h;SharedAccessKey=abc=", "Endpoint=sb://h;SharedAccessKey=*"),
        ("header", "Bearer abc", "Bearer *"),
        ("header", "Basic YWRhOmFiYw==", "Basic *"),
        ("header", "Authorization: AWS4 a, b", "Authorization: *"),
        ("header", "Cookie: a=b; c=d", "Cookie: *"),
        ("header", "X-Api-Key: abc", "X-Api-Key: *"),
        ("headers", '{"Authorization": "Basic abc"}', '{"Authorization": *}'),
        ("env", "A=1,AUTH=Bearer abc", "A=1,AUTH=*"),
        ("command", "curl -u ada:abc h --api-key abc -v", "curl -u ada:* h --api-key * -v"),
        ("pem", "-----BEGIN RSA PRIVATE KEY-----\nabc", "-----BEGIN RSA PRIVATE KEY-----*"),
        ("model", "sk-proj-0123456789abcdefg", "*"),
    ],
)
def test_only_the_password_is_hidden(name, value, shown):
    assert masked({name: value}) == {name: shown.replace("*", MASK)}


@pytest.mark.parametrize(
    "setting",
    [
        "author=ada",
        "key=id",
        "sort_key=customer_id_2024",
        "sigma=2",
        "design=basic plan",
        "column=session_id",
        "session_id=7",
        "title=The bearer of bad news",
        "hadoop.security.authentication=simple",
        "url=https://h/p?author=ada&key=id&signal=1",
        "url=abfss://box@account.dfs.core.windows.net/a",
    ],
)
def test_a_harmless_setting_is_shown(setting):
    name, _, value = setting.partition("=")
    assert masked({name: value}) == {name: value}


@pytest.mark.parametrize("piece", ["://a:", "http://a", "basic a", "a", " ", "-u ", "--a", "sk-"])
def test_a_long_value_takes_linear_time(piece):
    assert masked({"key": piece * 50_000}) == {"key": piece * 50_000}


@pytest.mark.parametrize(
    "command",
    [
        "--param password=X in out",
        "--param=api_key=X -Dfs.secret=X",
        "-- --token X --token=X --day 7",
        "-Dpass=X -D auth=X -Dday=7 -cmdenv API_TOKEN=X --env=PW=X",
        "-- -u etl:X --user=etl:X --user etl",
        "--param db=postgresql://ada:X@db/sales mysql://ada:X@db?a=b",
    ],
)
@pytest.mark.parametrize("secret", ["hunter2", "aHVudGVyMg==", "hunter=2"])
def test_secrets_among_a_commands_words_are_hidden(command, secret):
    assert masked_words(command.replace("X", secret).split()) == command.replace("X", MASK).split()
