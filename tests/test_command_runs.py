"""`classify` and `embed` on tables, and run again with the same output."""

import gzip
import json
import shutil
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import models
from images import plain
from sparkdeep.cli import main, scoring
from sparkdeep.cli.input_tables import read_table
from sparkdeep.cli.outputs import only_run_on
from sparkdeep.errors import InputError
from text_models import echo, entailment, name_tagger
from web import serving

ENDINGS = (".parquet", ".jsonl", ".csv", ".tar", "photos")  # The JVM has another working folder.


@pytest.fixture
def command(spark, tmp_path, monkeypatch, capsys):
    """Runs the command on the tests' own Spark, and gives its summary."""
    monkeypatch.setattr(scoring, "start_spark", lambda *_: spark)
    monkeypatch.setattr(spark, "stop", lambda: None)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        main([str(tmp_path / a) if str(a).endswith(ENDINGS) else str(a) for a in arguments])
        return capsys.readouterr().err.splitlines()[-1]

    return run


def rows_of(name):
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    return [json.loads(line) for line in Path(name).read_text().split("\n")[:-1]]


@pytest.mark.parametrize("out", ["out [1].parquet", "out [1].jsonl"])
def test_a_run_that_was_killed_is_continued(command, colours, out):
    Path("photos").mkdir()
    for i in range(4):
        Path(f"photos/{i}.png").write_bytes(plain("red"))
    options = ["photos", "-m", colours, "-o", out]
    assert command("classify", *options).startswith("Classified 4 of 4 files")

    if out.endswith(".jsonl"):  # What a run leaves if it is killed.
        Path(out).write_bytes(Path(out).read_bytes()[:-20])
    else:
        unfinished = Path(out, "_temporary/0/task_1")
        unfinished.mkdir(parents=True)
        shutil.move(max(Path(out).glob("part-*")), unfinished)
    lost = 4 - (len(rows_of(out)))
    Path("photos/new.png").write_bytes(plain("blue"))
    assert command("classify", *options).startswith(f"Classified {lost + 1} of {lost + 1} new")
    assert command("classify", *options).startswith("Classified 0 of 0 new files")
    found = sorted((Path(row["path"]).name, row["labels"][0]["label"]) for row in rows_of(out))
    assert found == [*((f"{i}.png", "red") for i in range(4)), ("new.png", "blue")]
    assert lost > 0


def test_an_output_takes_one_run_at_a_time(command, colours):
    Path("photos").mkdir()
    Path("photos/a.png").write_bytes(plain("red"))
    options = ["classify", "photos", "-m", colours, "-o", "out.parquet"]
    with only_run_on("out.parquet"), pytest.raises(SystemExit, match="Another run is writing"):
        command(*options)
    assert command(*options).startswith("Classified 1 of 1 files")


def test_results_are_never_mixed(command, colours, tmp_path):
    Path("a.png").write_bytes(plain("red"))
    with tarfile.open("shard.tar", "w") as shard:
        shard.add("a.png")
    command("classify", "shard.tar", "-m", colours, "-o", "out.parquet")
    before = rows_of("out.parquet")
    other = models.colour_model(tmp_path / "other", license="another")
    for arguments, message in [
        (["classify", "-m", other], "results for another model"),
        (["classify", "-m", colours, "-k", 2], r"results for another --top-k \(3\)"),
        (["embed", "-m", colours], r"results for another command \(classify\)"),
    ]:
        with pytest.raises(SystemExit, match=message):
            command(*arguments, "shard.tar", "-o", "out.parquet")
    assert rows_of("out.parquet") == before
    assert [row["path"] for row in before] == [f"file:{tmp_path}/shard.tar!/a.png"]


@pytest.mark.parametrize(("backend", "out"), [("jvm", "out.jsonl"), ("python", "out.parquet")])
def test_a_table_of_urls_grows(command, colours, backend, out):
    with serving() as site:
        site.files = {"red": plain("red"), "blue": plain("blue")}
        red, blue, gone = (f"{site.url}/{p}" for p in ("file/red", "file/blue", "status/404"))
        for urls in ([red, gone, None], [red, gone, None, red, blue]):
            tags = pa.array([[("a", 0.1)]] * len(urls), pa.map_(pa.string(), pa.float32()))
            pq.write_table(pa.table({"photo.url": urls, "tags": tags}), "table.parquet")
            options = ["-c", "photo.url", "-m", colours, "--backend", backend, "-o", out]
            summary = command("embed", "table.parquet", *options)
    assert summary.startswith("Embedded 2 of 2 new rows")
    assert site.requests == {"/file/red": 2, "/file/blue": 1, "/status/404": 1}
    found = [(row["photo.url"], row["features"], row["error"]) for row in rows_of(out)]
    expected = [(red, [1, 0, 0], None)] * 2 + [(blue, [0, 0, 1], None)]
    expected += [(gone, None, f"{gone} is missing: the server answered 404")]
    expected += [(None, None, "the cell is empty")]
    assert sorted(found, key=lambda row: str(row[0])) == sorted(expected, key=lambda r: str(r[0]))


@pytest.fixture
def embed_csv(command):
    (model,) = (Path(__file__).parent / "saved/format-1-other-stages").glob("stages/1_*/model")

    def run(data):
        Path("table.csv").write_bytes(data)
        command("embed", "table.csv", "-c", "text", "-m", model, "-o", "out.parquet")
        return sorted(rows_of("out.parquet"), key=lambda row: row["id"])

    return run


def test_a_csv_file_as_a_spreadsheet_saves_it(embed_csv):
    lines = ["\ufefftext,id", "one,007", '"two, ""é"" \\\ntwo",08', ""]
    rows = embed_csv("\r\n".join(lines).encode())
    assert [(r["id"], r["text"]) for r in rows] == [("007", "one"), ("08", 'two, "é" \\\ntwo')]
    assert rows[0]["features"] == [0, 1, 0]


@pytest.mark.parametrize("first", ["\r\n", "\n", "\r"])
def test_lines_of_a_csv_file_may_end_in_different_ways(spark, tmp_path, first):
    (tmp_path / "urls.csv").write_bytes(f'url{first}a\nb\r\nc\r"d\ne"\r\n\nf'.encode())
    table = read_table(spark, [str(tmp_path / "urls.csv")], "url")
    assert [row.url for row in table.collect()] == ["a", "b", "c", "d\ne", "f"]


def test_an_empty_cell_in_a_table_of_one_column_is_a_row(spark, tmp_path):
    (tmp_path / "texts.csv").write_text('text\na\n""\n" "\nb\n')
    table = read_table(spark, [str(tmp_path / "texts.csv")], "text")
    assert [row.text for row in table.collect()] == ["a", None, " ", "b"]


def test_a_csv_file_with_the_index_of_pandas(embed_csv):
    (row,) = embed_csv(b",id,text\n0,7,one\n")
    assert (row["_c0"], row["id"], row["text"]) == ("0", "7", "one")


def test_csv_files_keep_their_values_across_splits(spark, tmp_path):
    texts = [f"{number}\n" * (number % 7) + "end" for number in range(2000)]
    lines = ["id\ttext", *(f'{number}\t"{text}"' for number, text in enumerate(texts))]
    (tmp_path / "a.tsv").write_text("\n".join(lines))
    (tmp_path / "b.tsv.gz").write_bytes(gzip.compress(b"id\ttext\n2000\tlast"))
    paths = [str(tmp_path / "*.tsv"), str(tmp_path / "b.tsv.gz")]
    in_small_splits = spark.newSession()
    in_small_splits.conf.set("spark.sql.files.maxPartitionBytes", 4096)
    rows = read_table(in_small_splits, paths, "text").collect()
    assert sorted((int(row.id), row.text) for row in rows) == list(enumerate([*texts, "last"]))
    (tmp_path / "c.tsv").write_text("text\tid\nswapped\t1")
    with pytest.raises(InputError, match="different headers"):
        read_table(spark, paths, "text")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("id,text\n1,café".encode("cp1252"), "not in UTF-8"),
        ("id,text\n1,one".encode("utf-16"), "not in UTF-8"),
        (b"id;text\n1;one", "It has 'id;text'. A CSV file needs a header, with commas"),
        (b"id,text\n1,one, two", "Line 2 of .*table.csv has 3 fields, and the header 2"),
        (b'id,text\n1,"one\n2,two', "Line 2 of .* unexpected end of data. Close each quote"),
        (b'id,text\n1,"one\n2,"two"', "Line 2 of .* write a quote inside a value twice"),
        (b"text,Text\none,two", "has the name 'text' twice"),
        (b"text,error\none,", "has a column error"),
    ],
)
def test_a_csv_file_that_cannot_be_read_rightly(embed_csv, data, message):
    with pytest.raises(SystemExit, match=message):
        embed_csv(data)
    assert not Path("out.parquet").exists()


def test_a_table_needs_its_column_and_a_model(command):
    with pytest.raises(SystemExit, match="with --column"):
        command("classify", "table.csv")
    with pytest.raises(SystemExit, match="Name a --model"):
        command("classify", "table.csv", "-c", "url")


def test_texts_take_labels_and_a_prompt(command, tmp_path):
    Path("t.csv").write_text("text\ndog\n")
    table, entails = ["t.csv", "-c", "text", "-m"], entailment(tmp_path / "entails")
    command("classify", *table, entails, "--labels", "cat", "dog", "-o", "a.jsonl")
    assert rows_of("a.jsonl")[0]["labels"][0]["label"] == "dog"
    prompted = echo(tmp_path / "echo", prompts={"query": "a "})
    command("embed", *table, prompted, "--prompt", "query", "-o", "b.jsonl")
    assert rows_of("b.jsonl")[0]["features"] == [101, 1037, 3899, 102]
    for model, message in [(entails, "with --labels"), (name_tagger(tmp_path / "n"), "tags words")]:
        with pytest.raises(SystemExit, match=message):
            command("classify", *table, model)
