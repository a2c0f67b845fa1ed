"""`read_file` and `try_read_file` on URLs, against servers of the tests' own."""

import base64
import json
import random
import ssl
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.sql import functions as F

import sparkdeep
from images import plain
from processes import free_port, python
from sparkdeep.reading.address_guard import RefusedAddress, addresses_of
from sparkdeep.reading.urls import Url
from web import serving

ADDRESSES = json.loads(Path(__file__).with_name("addresses.json").read_text())


@pytest.fixture
def site():
    with serving() as running:
        yield running


def column_of(spark, cells):
    return spark.createDataFrame([(cell,) for cell in cells], "url string").coalesce(1)


def read(spark, backend, cells, **options):
    content = sparkdeep.read_file("url", backend, **options)
    return [row[0] for row in column_of(spark, cells).select(content).collect()]


def tried(spark, backend, cells, **options):
    result = sparkdeep.try_read_file("url", backend, **options)
    return [row[0] for row in column_of(spark, cells).select(result).collect()]


def test_a_url_is_requested_once_as_a_browser_would(spark, backend, site):
    targets = {
        "/echo/dog.jpg?w=200": "/echo/dog.jpg?w=200",
        "/echo/a%2Fb%7e?X-Sig=a%2Bb%3D&c=d+e/f": "/echo/a%2Fb%7e?X-Sig=a%2Bb%3D&c=d+e/f",
        "/echo/a b/é[1]|.jpg?q=é 'x'#part": "/echo/a%20b/%C3%A9[1]|.jpg?q=%C3%A9%20%27x%27",
        "/echo/100%.jpg?": "/echo/100%.jpg?",
        "/echo//a/./b/../c.jpg \r\n": "/echo//a/c.jpg",
    }
    cells = [f" {site.url.upper()}{path}" for path in targets]
    assert read(spark, backend, cells) == [target.encode() for target in targets.values()]
    assert site.requests == dict.fromkeys(targets.values(), 1)


def test_what_is_missing_is_a_null(spark, backend, site):
    cells = [f"{site.url}/status/404", f"{site.url}/status/410", "photo: none", "n/a", "", None]
    assert read(spark, backend, [*cells, "a" * 5000, "a\0b"]) == [None] * 8
    results = tried(spark, backend, cells)
    assert results[0] == (None, f"{cells[0]} is missing: the server answered 404")
    assert (results[2], results[5]) == ((None, "photo: none is missing"), None)


def test_no_cell_fails_the_job(spark, backend, tmp_path):
    cells = [
        str(tmp_path),
        "nothing://a/b",
        "C:\\photos\\a.jpg",
        "file://",
        ":",
        "a.zip!/",
        "http://",
    ]
    assert all(content is None and error for content, error in tried(spark, backend, cells))


def test_data_urls(spark, backend):
    image = f"data:image/png;base64,{base64.encodebytes(plain('red')).decode()}"
    cells = [image, "DATA:,a%20b,c#d", "data:;base64,YQ", "data:;base64,?"]
    assert tried(spark, backend, cells) == [
        (plain("red"), None),
        (b"a b,c", None),
        (b"a", None),
        (None, "A data: URL could not be read: its base64 is not valid"),
    ]


def test_redirects_and_logins(spark, backend, site):
    with serving() as other:
        with_login = site.url.replace("//", "//me:p%40ss@")
        cases = {f"{site.url}/redirect/{n}?/echo/{n}": f"/echo/{n}" for n in (301, 303, 307, 308)}
        cases[f"{site.url}/redirect/302?{quote('../echo/a%2Fb?c=d')}"] = "/echo/a%2Fb?c=d"
        cases[f"{with_login}/redirect?/login"] = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
        cases[f"{with_login}/redirect?{other.url}/login"] = "nobody"
        assert read(spark, backend, cases) == [body.encode() for body in cases.values()]


def test_encodings(spark, backend, site):
    cells = [f"{site.url}/zipped/200000", f"{site.url}/chunks/3", f"{site.url}/chunks/0"]
    assert read(spark, backend, cells) == [bytes(200_000), bytes(3 << 16), b""]


def test_each_failure_has_its_reason_and_no_secret(spark, backend, site):
    secret = site.url.replace("//", "//me:SECRET@")
    reasons = {
        f"{secret}/status/403?sig=SECRET": "the server answered 403",
        f"{secret}/status/206?sig=SECRET": "the server answered 206",
        f"{secret}/busy?sig=SECRET": "the server answered 503 (5 attempts)",
        f"{secret}/busy/600?sig=SECRET": "the server answered 503, and asks to wait 600 s",
        f"{secret}/short?sig=SECRET": "the answer was cut short (5 attempts)",
        f"{secret}/unfinished?sig=SECRET": "the answer was cut short (5 attempts)",
        f"{secret}/stall?sig=SECRET": "the download took more than 1 s (3 attempts)",
        f"{secret}/drip?sig=SECRET": "the download took more than 1 s (3 attempts)",
        f"{secret}/loop": "it redirects more than 10 times",
        f"{secret}/redirect?file:///SECRET": "it redirects to a file: address, and only http and "
        "https are followed",
        f"http://127.0.0.1:{free_port()}/?SECRET": "the connection was refused (5 attempts)",
        "http://me:SECRET@127.0.0.1:99999/": "it is not a valid URL",
        "http:/127.0.0.1/?SECRET": "it is not a valid URL",
    }
    results = tried(spark, backend, reasons, timeout=1)
    assert [error.partition(" could not be read: ")[2] for _, error in results] == [
        *reasons.values()
    ]
    assert results[0] == (None, f"{site.url}/status/403 could not be read: the server answered 403")
    assert "SECRET" not in str(results)
    assert site.requests["/status/403?sig=SECRET"] == 1
    with pytest.raises(Exception, match="could not be read: the server answered 403") as failure:
        read(spark, backend, list(reasons)[:1])
    assert "SECRET" not in str(failure.value)


def test_the_size_limit(spark, backend, site):
    cells = [f"{site.url}/huge", f"{site.url}/chunks/99999", f"{site.url}/zipped/{100 << 20}"]
    errors = [error for _, error in tried(spark, backend, cells)]
    assert errors[0].startswith(f"the file has {3 << 30} bytes, over the limit of")
    assert all(error.startswith("the file has more than") for error in errors[1:])


def test_retry_after_is_honoured(spark, backend, site):
    assert read(spark, backend, [f"{site.url}/once/busy/2"]) == [b"/once/busy/2"]
    assert site.times[1] - site.times[0] >= 2


def test_every_row_comes_once_and_right_through_faults(spark, backend, site):
    draw, faults = random.Random(0), ["busy", "reset", "stall", "short"]
    kinds = [
        f"once/{draw.choice(faults)}/0" if draw.random() < 0.05 else "echo" for _ in range(400)
    ]
    paths = [f"/{kind}/{i}" for i, kind in enumerate(kinds)]
    contents = read(spark, backend, [site.url + path for path in paths], timeout=2)
    assert contents == [path.encode() for path in paths]
    assert {kind.split("/")[1] for kind in kinds if kind != "echo"} == set(faults)


def test_one_partition_keeps_many_requests_in_flight_within_a_cap(spark, backend, site):
    paths = [f"/together/12/{i}" for i in range(600)]
    assert read(spark, backend, [site.url + path for path in paths]) == [p.encode() for p in paths]
    assert site.most_open <= (64 if backend == "jvm" else 32)
    assert site.connections <= 130


def test_a_limit_and_a_filter_spare_requests(spark, backend, site):
    urls = spark.range(5000, numPartitions=1).withColumn(
        "content", sparkdeep.read_file(F.concat(F.lit(f"{site.url}/echo/"), "id"), backend)
    )
    assert urls.where("id % 2000 = 1").count() == len(urls.where("id % 2000 = 1").collect()) == 3
    assert site.requests == {"/echo/1": 1, "/echo/2001": 1, "/echo/4001": 1}
    assert len(urls.limit(3).collect()) == 3
    assert site.requests.total() <= 3 + 20


def test_both_fields_come_from_one_request(spark, backend, site, colours):
    site.files["a.png"] = plain("red")
    page = sparkdeep.try_read_file("url", backend)
    label = sparkdeep.Classifier(colours, backend=backend)(page.content)[0].label
    urls = column_of(spark, [f"{site.url}/file/a.png", f"{site.url}/status/403"])
    rows = urls.select(label, page.error.endswith("403")).collect()
    assert rows == [("red", None), (None, True)]
    assert set(site.requests.values()) == {1}


def test_a_gallery_of_urls_holds_no_signature(spark, site):
    site.files["a.png"] = plain("red")
    urls = column_of(spark, [f"{site.url}/file/a.png?SECRET", f"{site.url}/status/403?SECRET"])
    gallery = sparkdeep.show(urls.toDF("path"))
    assert [card.picture.jpeg is None for card in gallery.cards] == [False, True]
    assert "the server answered 403" in gallery.html
    assert "SECRET" not in gallery.html


@pytest.mark.parametrize("timeout", [0, -1, "3", float("nan")])
def test_a_timeout_is_seconds(timeout):
    with pytest.raises(ValueError, match="timeout must be seconds"):
        sparkdeep.read_file("url", timeout=timeout)


def test_the_guard_with_a_stub_resolver():
    for address in ADDRESSES["refused addresses"]:
        with pytest.raises(RefusedAddress, match=r"photos\.test is refused"):
            addresses_of("photos.test", lambda _, found=address: ["192.0.2.7", found])
    allowed = ADDRESSES["allowed addresses"]
    assert addresses_of("photos.test", lambda _: allowed) == allowed
    for name in ADDRESSES["refused names"]:
        with pytest.raises(RefusedAddress):
            addresses_of(name, lambda _: allowed)


def test_every_connection_passes_the_guard(spark, backend, site):
    """This number is the tests' own server, in a form that the guard refuses."""
    disguised = f"http://2130706433:{site.server_port}/echo"
    for _, error in tried(spark, backend, [disguised, f"{site.url}/redirect?{disguised}"]):
        assert "2130706433 is refused" in error
    assert "/echo" not in site.requests


@given(st.text(st.characters(codec="utf-8"), max_size=30))
def test_any_text_stays_in_the_target_and_is_escaped_once(text):
    url = Url.parse(f"http://photos.test/{text}")
    assert (url.host, url.port) == ("photos.test", 80)
    assert all(" " < character <= "~" for character in url.target)
    assert Url.parse(f"http://photos.test{url.target}") == url


@pytest.mark.slow
def test_certificates_and_proxies(tmp_path):
    """Only the proxy knows the name photos.test, and only that name is in the certificate."""
    key, certificate, store = (tmp_path / name for name in ("key.pem", "cert.pem", "trusted.p12"))
    make = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=photos.test",
        "-addext",
    ]
    make += ["subjectAltName=DNS:photos.test", "-keyout", key, "-out", certificate]
    trust = ["keytool", "-importcert", "-noprompt", "-storepass", "changeit", "-file"]
    for command in (make, [*trust, certificate, "-keystore", store]):
        subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    code = """
        import sys, pyspark.sql, sparkdeep
        spark = pyspark.sql.SparkSession.builder.master("local[1]").getOrCreate()
        urls = spark.createDataFrame([(url,) for url in sys.argv[1:]], "url string")
        for backend in ("jvm", "python"):
            for (page,) in urls.select(sparkdeep.try_read_file("url", backend)).collect():
                print(page.error.rpartition(": ")[2] if page.error else page.content.decode())
    """
    with serving(tls) as secure, serving() as proxy:
        proxy.tunnel_port = secure.server_port
        urls = ["https://photos.test/echo?a=%2F", "http://photos.test/echo?a=%2F"]
        urls += [f"https://127.0.0.1:{secure.server_port}/echo"]
        variables = {"http_proxy": proxy.url, "https_proxy": proxy.url, "no_proxy": "127.0.0.1"}
        output = python(
            *(code, *urls),
            cwd=tmp_path,
            PYSPARK_PYTHON=sys.executable,
            SSL_CERT_FILE=str(certificate),
            JAVA_TOOL_OPTIONS=f"-Djavax.net.ssl.trustStore={store} "
            "-Djavax.net.ssl.trustStorePassword=changeit",
            **variables,
            **{name.upper(): value for name, value in variables.items()},
        ).stdout
    answers = ["/echo?a=%2F", urls[1], "the server's certificate is not trusted"]
    assert output.splitlines() == answers * 2
    assert proxy.requests == {"photos.test:443": 2, urls[1]: 2}
