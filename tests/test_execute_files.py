"""Files as people save them: each gives the clean file's result, or a message with the remedy."""

import json

import pytest

from harness.scripts import notaql, records, step

CLEAN = "name,zip,price,id\nZoë,01067,2.5,9007199254740993\nBo,20095,,7\nCy,80331,4.25,8\n"
RECORDS = [
    {"name": "Zoë", "zip": "01067", "price": 2.5, "id": 9007199254740993},
    {"name": "Bo", "zip": "20095", "id": 7},
    {"name": "Cy", "zip": "80331", "price": 4.25, "id": 8},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)

SAME = {
    "csv clean": CLEAN,
    "csv byte-order mark": "\ufeff" + CLEAN,
    "csv CRLF": CLEAN.replace("\n", "\r\n"),
    "csv semicolons": CLEAN.replace(",", ";"),
    "csv tabs": CLEAN.replace(",", "\t"),
    "csv decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "csv spaces": CLEAN.replace(",", " , "),
    "csv empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "csv NA": CLEAN.replace(",,", ",NA,"),
    "csv title": "Price list\n\n" + CLEAN,
    "csv UTF-16": CLEAN.encode("utf-16"),
    "json lines": LINES,
    "json CRLF and byte-order mark": "\ufeff" + LINES.replace("\n", "\r\n"),
    "json array": json.dumps(RECORDS),
    "json pretty array": json.dumps(RECORDS, indent=2),
    "json pretty objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "json UTF-16": LINES.encode("utf-16"),
}


def copy(folder, engine, content, arguments="", **clauses):
    (folder / "data").write_bytes(content.encode() if isinstance(content, str) else content)
    return notaql("execute", folder, step(f"{engine}(path <- 'data'{arguments})", **clauses))


@pytest.mark.parametrize("form", SAME)
def test_a_file_reads_as_the_clean_one(tmp_path, form):
    assert records(copy(tmp_path, form.split()[0], SAME[form]).check()) == RECORDS


def test_a_quoted_line_break_stays_in_its_cell(tmp_path):
    result = copy(tmp_path, "csv", 'name,note\nAnn,"one,\ntwo"\n')
    assert records(result.check()) == [{"name": "Ann", "note": "one,\ntwo"}]


@pytest.mark.parametrize(
    ("content", "remedy", "expected"),
    [
        (CLEAN.encode("cp1252"), "encoding <- 'windows-1252'", RECORDS),
        (CLEAN.encode("utf-16-le"), "encoding <- 'utf-16le'", RECORDS),
        ("a;n\nx;1,234\n", "decimal <- ','", [{"a": "x", "n": 1.234}]),
        ("x,1\n", "header <- false", [{"0": "x", "1": 1}]),
    ],
    ids=["windows-1252", "unmarked UTF-16", "thousands", "no header"],
)
def test_an_ambiguous_file_names_the_argument_that_settles_it(tmp_path, content, remedy, expected):
    refused = copy(tmp_path, "csv", content)
    assert (refused.code, refused.stdout) == (1, "")
    assert remedy in refused.stderr
    assert records(copy(tmp_path, "csv", content, f", {remedy}").check()) == expected


@pytest.mark.parametrize(
    ("engine", "content"), [("csv", "a,b\n1,2\n3\n"), ("json", '{"a": 1}\n\n{"a": x}\n')]
)
def test_a_bad_record_names_its_line(tmp_path, engine, content):
    result = copy(tmp_path, engine, content)
    assert result.code == 1
    assert "data, line 3" in result.stderr


@pytest.mark.parametrize("line", [2, 200])
def test_a_stray_text_among_numbers_is_pointed_out(tmp_path, line):
    rows = ["zip,price", *["20095,2.5"] * 300, "01067,3"]
    rows[line - 1] = "20095,#DIV/0!"
    content = "\n".join(rows)
    [warning, _] = copy(tmp_path, "csv", content).stderr.splitlines()
    assert f"data, line {line}: this cell makes column `price` text" in warning
    for remedy in ["types <- 'price:string'", "missing <- '#DIV/0!'"]:
        assert copy(tmp_path, "csv", content, f", {remedy}").stderr.startswith("wrote 301 records")


@pytest.mark.parametrize(
    ("cells", "cause"),
    [("$5 -$7.50", "percent sign"), ("5% 12%", "percent sign"), ("- 5 -", "`missing`")],
)
def test_a_column_that_seems_meant_as_numbers_is_pointed_out(tmp_path, cells, cause):
    content = "a,n\n" + "".join(f"x,{cell}\n" for cell in cells.split())
    [warning, _] = copy(tmp_path, "csv", content).stderr.splitlines()
    assert "data, line 2: this cell makes column `n` text" in warning
    assert cause in warning


@pytest.mark.parametrize("last", ["Total,,3", ",GRAND TOTAL:,3", '"Sum",,3\n,,\n'])
def test_a_last_row_of_totals_is_pointed_out(tmp_path, last):
    content = f"name,town,n\nAnn,Oslo,1\nBo,Rome,2\n{last}"
    [warning, _] = copy(tmp_path, "csv", content).stderr.splitlines()
    assert "data, line 4: the last row looks like totals" in warning
    named = "IN-FILTER: IN.town = 'Oslo' || IN.town = 'Rome'"
    summed = copy(tmp_path, "csv", content, mappings=f"{named}, OUT.n <- SUM(IN.n)")
    assert (summed.stdout, "totals" in summed.stderr) == ('{"n":3}\n', False)


def test_a_name_like_a_total_is_no_row_of_totals(tmp_path):
    content = "name,n\nTotal,1\nTotal Recall,2\n"
    assert copy(tmp_path, "csv", content).stderr.startswith("wrote 2 records")


def test_a_column_that_the_header_lacks_is_pointed_out(tmp_path):
    content = "Report,May\nname,town\nAnn,Oslo\n"
    misread = copy(tmp_path, "csv", content, mappings="OUT.who <- IN.name")
    assert "warning: no record has `IN.name`" in misread.stderr
    assert "the attributes there are May, Report" in misread.stderr
    settled = copy(tmp_path, "csv", content, ", header <- 2", mappings="OUT.who <- IN.name")
    assert (settled.stdout, "warning" in settled.stderr) == ('{"who":"Ann"}\n', False)


def test_a_comment_in_json_is_quoted(tmp_path):
    assert "but here is `// export`" in copy(tmp_path, "json", '// export\n{"a": 1}').stderr


def test_csv_output_holds_no_formula(tmp_path):
    result = copy(tmp_path, "json", '{"=a": "=1+1", "b": -2}', target="csv(path <- '-')")
    assert result.check() == "'=a,b\n'=1+1,-2\n"


@pytest.mark.parametrize(
    "saved",
    [
        lambda script: "\ufeff" + script.replace("\n", "\r\n"),
        lambda script: script.replace("<- '", "<- \u2018").replace("')", "\u2019)"),
        lambda script: script.replace("<- '", "<- \u201c").replace("')", "\u201d)"),
        lambda script: script.replace(" ", "\u00a0"),
    ],
    ids=["Windows", "single quotes", "double quotes", "no-break spaces"],
)
def test_a_script_from_a_word_processor_runs(tmp_path, saved):
    (tmp_path / "data").write_text(CLEAN, encoding="utf-8")
    result = notaql("execute", tmp_path, saved(step("csv(path <- 'data')")))
    assert records(result.check()) == RECORDS


@pytest.mark.parametrize("command", ["execute", "check"])
@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("abs(", ")"), ("!", ""), ("1+", "")])
def test_a_script_nested_100_000_deep_is_refused(tmp_path, command, opening, closing):
    mapping = f"OUT.a <- {opening * 100_000}1{closing * 100_000}"
    result = notaql(command, tmp_path, step("csv(path <- 'data')", mapping))
    assert result.code == 1
    assert "100" in result.stderr.splitlines()[0]
    assert len(result.stderr) < 2000
