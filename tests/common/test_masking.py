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
        ("tokenizer", "http://host:80/a", "http://host:80/a"),
        pytest.param("long", "://a:" * 200_000, "://a:" * 200_000, id="in linear time"),
    ],
)
def test_only_the_password_is_hidden(name, value, shown):
    assert masked({name: value}) == {name: shown.replace("*", MASK)}
