import pytest

from howdah_common.masking import MASK, masked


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
        pytest.param("long", "://a:" * 200_000, "://a:" * 200_000, id="in linear time"),
    ],
)
def test_only_the_password_is_hidden(name, value, shown):
    assert masked({name: value}) == {name: shown.replace("*", MASK)}
