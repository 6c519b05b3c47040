import pytest

from rankfold.config.names import Source
from rankfold.errors import DataError
from rankfold.privacy import redact, redact_url, without_secrets

URLS = [
    ("http://SECRET@host/a.csv", "http://***@host/a.csv"),
    ("https://host/a.csv?auth=SECRET&code=SECRET", "https://host/a.csv?auth=***&code=***"),
    ("https://host:8443/a.csv?SECRET", "https://host:8443/a.csv?***"),
    ("https://host/a.csv?SECRET==", "https://host/a.csv?***"),
    ("https://host:8443/a.csv?to=SECRET@b&t=SECRET", "https://host:8443/a.csv?to=***&t=***"),
    ("https://host/a.csv;jsessionid=SECRET", "https://host/a.csv;jsessionid=***"),
    ("https://host/a.csv#token=SECRET", "https://host/a.csv#token=***"),
    ("postgresql://SECRET:my SECRET@db:5432/plant", "postgresql://***@db:5432/plant"),
    ("postgresql://me:SECRET/SECRET@SECRET@db/plant", "postgresql://***@db/plant"),
    ("postgresql://me:12/SECRET@db/plant", "postgresql://***@db/plant"),
    ("postgresql://me:SECRET?SECRET@db/plant", "postgresql://***"),
    ("mssql+pyodbc:///?odbc_connect=UID=a;PWD=SECRET", "mssql+pyodbc:///?odbc_connect=***"),
    ("zip://a.csv::ftp://me:SECRET@host/a.zip", "zip://a.csv::ftp://***@host/a.zip"),
]


@pytest.mark.parametrize(("url", "shown"), URLS)
def test_no_user_part_and_no_query_value_is_shown(url, shown):
    assert redact_url(url) == Source(url).model_dump() == shown
    assert (
        str(DataError(f"Cannot read {url}: it is empty.")) == f"Cannot read {shown}: it is empty."
    )


@pytest.mark.parametrize(
    "text",
    [
        "data/what?.csv",
        "s3://bucket/part-?.parquet",
        "https://host/package@1.0/a.csv",
        "http://[::1]:4200/api",
        "sqlite:////home/a@b/mlflow.db",
        "http://127.0.0.1:4200 has no plant@champion. Is it a&b=c?",
    ],
)
def test_what_holds_no_secret_stays(text):
    assert redact(text) == text


def test_a_secret_is_found_where_a_library_quotes_it_apart(monkeypatch):
    monkeypatch.setenv("TOKEN", "from/variable")
    url = "https://someone:two words@host/a.csv?ticket=three more words&key=${TOKEN}&page=1"
    said = 'user "someone", two%20words, three more words, from%2Fvariable, 1 try: /a.csv?x=abc'
    assert without_secrets(said, url) == 'user "***", ***, ***, ***, 1 try: /a.csv?x=***'
