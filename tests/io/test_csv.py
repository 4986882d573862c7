"""Text tables as people save them."""

import tracemalloc
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import fastfeat as ff

pytestmark = pytest.mark.usefixtures("folder")

CLEAN = "name,size,day\nant,1.5,2019-08-09\nbee,,2019-08-25\ncat,-3,2020-01-02\n"
DAYS = [datetime(2019, 8, 9), datetime(2019, 8, 25), datetime(2020, 1, 2)]
EXPECTED = {"name": ["ant", "bee", "cat"], "size": [1.5, None, -3], "day": DAYS}


def read(content, name="t.csv", **options):
    Path(name).write_bytes(content.encode(options.get("encoding", "utf-8")))
    return pa.concat_tables(ff.scan(name, **options).batches()).to_pydict()


def with_days(*days):
    return CLEAN.replace("2019-08-09", days[0]).replace("2019-08-25", days[1]).replace("2020-01-02", days[2])


VARIANTS = {
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in (";", "\t", "|", ", ")},
    **{
        f"line end {end!r}": CLEAN.replace("\n", end)
        for end in ("\r\n", "\r", "\n\n", "\n  \n", "\n,,\n", ",\n")
    },
    **{
        f"missing {mark}": CLEAN.replace(",,", f",{mark},")
        for mark in ("NA", "n/a", "NULL", "?", "-", " ", "None")
    },
    "no last line end": CLEAN.rstrip(),
    "byte order mark": "\ufeff" + CLEAN,
    "title": "Insects and others\n\n" + CLEAN,
    "padded title": "Survey,,\nof 2019,,\n" + CLEAN,
    "comment": "# made on Monday, at noon\n" + CLEAN,
    **{
        f"dashes {row}": CLEAN.replace("day", f"day\n{row}")
        for row in ("----,--,---", "\n---, ---,---", "---------")
    },
    "decimal comma": CLEAN.replace(",", ";").replace("1.5", "1,5"),
    "quoted decimal comma": CLEAN.replace("1.5", '"1,5"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "day first": with_days("09/08/2019", "25/08/2019", "02/01/2020"),
    "month first": with_days("8/9/19", "8/25/19", "1/2/20"),
    "dotted": with_days("09.08.2019", "25.08.2019", "02.01.2020"),
    "named months": with_days("9 Aug 2019", "25-AUG-2019", '"January 2, 2020"'),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(variant):
    assert read(VARIANTS[variant]) == EXPECTED


def test_short_dashes_under_the_header_are_data():
    assert read("a,b\n---,---\n1,2\n", na_values="---") == {"a": [None, 1], "b": [None, 2]}
    assert read("a,b\n-,--\n1,2\n") == {"a": [None, 1], "b": [None, 2]}
    assert read("a,b\n-,-\n+,+\n", header=True) == {"a": ["-", "+"], "b": ["-", "+"]}
    assert read("a,b\n1,2\n-,-\n") == {"a": [1, None], "b": [2, None]}
    assert read("a\n-\n1\n") == {"a": [None, 1]}


def test_times_in_utc_stay_text():
    assert read("at,n\n2020-01-01T12:00:00Z,1\n")["at"] == ["2020-01-01T12:00:00Z"]


def test_options_settle_what_is_ambiguous():
    ambiguous = with_days("09/08/2019", "05/08/2019", "02/01/2020")
    with pytest.raises(
        ValueError, match=r"t.csv, line 2, column 'day': '09/08/2019' could have .*date_format"
    ):
        read(ambiguous)
    assert read(ambiguous, date_format="%d/%m/%Y")["day"][0].strftime("%A") == "Friday"
    with pytest.raises(ValueError, match=r"line 2, column 'a': '1,234' could have a decimal comma"):
        read("a;b\n1,234;1\n")
    assert [read("a;b\n1,234;1\n", decimal=mark)["a"] for mark in ",."] == [[1.234], [1234]]
    with pytest.raises(ValueError, match="could be a header or data"):
        read("2019,2020\n1,2\n")
    assert read("2019,2020\n1,2\n", header=True) == {"2019": [1], "2020": [2]}
    Path("t.csv").write_bytes("né,b\n1,2\n".encode("cp1252"))
    with pytest.raises(ValueError, match="Name its encoding"):
        ff.covariance("t.csv")
    assert read("né,b\n1,2\n", encoding="cp1252") == {"né": [1], "b": [2]}


def test_a_guess_from_early_rows_never_harms_later_ones():
    early = "a,b,c\n" + "1,2,\n" * 5000
    assert [cells[-1] for cells in read(early + "1.25,1e30,7\n").values()] == [1.25, 1e30, 7]
    with pytest.raises(ValueError, match=r"t.csv, line 5003, column 'b': 'tbd' is not a number.*na_values"):
        read(early + "\n1,tbd,\n")
    assert read(early + "1,tbd,\n", na_values="tbd")["b"][-1] is None
    assert read(early + "1,tbd,\n", text=["b"])["b"][-2:] == ["2", "tbd"]
    with pytest.raises(ValueError, match="line 5002: expected 3 cells, but found 2"):
        read(early + "1,2")


def test_names_are_only_names():
    name = "it's [1]; drop table.csv"
    assert read('"a"";--",b.*\n1,2\n', name, columns=['a";--', "b.*"]) == {'a";--': [1], "b.*": [2]}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("winequality-red.csv", {"sep": ";"}),
        ("AirQualityUCI.csv", {"sep": ";", "decimal": ","}),
        ("fish_market.csv", {}),
        ("penguins_raw.csv", {}),
        ("bike-hour.csv", {}),
        ("ames.csv", {"index_col": 0}),
        ("hitters.csv", {"index_col": 0}),
        ("khan_xtrain.csv", {"index_col": 0}),
        ("sonar.csv", {"header": None}),
    ],
)
def test_public_files(name, options, shared):
    expected = pd.read_csv(shared / "tables" / name, **options).dropna(how="all").dropna(how="all", axis=1)
    found = pa.concat_tables(ff.scan(shared / "tables" / name).batches()).to_pandas()
    assert found.shape == expected.shape
    assert_allclose(found.select_dtypes(np.number), expected.select_dtypes(np.number))


def test_air_quality_has_its_dates_and_gaps(shared):
    found = pa.concat_tables(ff.scan(shared / "tables/AirQualityUCI.csv", na_values=-200).batches())
    assert (found.shape, found["Date"][0].as_py(), found["CO(GT)"].null_count) == (
        (9357, 15),
        datetime(2004, 3, 10),
        1683,
    )


@pytest.mark.parametrize("n_before", [1, 3000])
def test_an_unclosed_quote_drops_no_rows(n_before):
    start = "x,note\n" + "1,a\n" * n_before
    with pytest.raises(ValueError, match=f"line {n_before + 2}: a quote is never closed"):
        read(start + '2,"b\n' + "3,c\n" * 500)
    assert read(start + '2,"b\nc"\n')["note"][-1] == "b\nc"


@pytest.mark.parametrize("header", ["class,400,410,425", ",400,410,420", "class,4000,3998,3996"])
def test_a_header_of_numbers_is_not_taken_for_data(header):
    with pytest.raises(ValueError, match="could be a header or data"):
        read(header + "\nA,.5,.6,.7" * 3)


def test_kept_ids_are_never_altered():
    def kept(*ids):
        Path("t.csv").write_text("x,id\n" + "".join(f"1,{each}\n" for each in ids))
        return pd.read_parquet(
            ff.MaxAbsScaler().fit_transform("t.csv", out="o.parquet", keep="id")
        ).id.tolist()

    assert kept(2**59 + 1, 2**59 + 2) == [2**59 + 1, 2**59 + 2]
    assert kept(2**59 + 1, 5.0, "+0012") == [str(2**59 + 1), "5.0", "+0012"]
    for late in ("02134", "0x1F"):
        with pytest.raises(ValueError, match=r"line 3002, column 'id'.*text=\['id'\]"):
            kept(*[10001] * 3000, late)


def test_blocks_of_text_obey_the_memory_limit():
    Path("t.csv").write_text("a\n" + "1\n2\n" * 10_000)
    model = ff.LinearProjection(np.ones((500, 1))).fit("t.csv")
    model.transform(ff.scan("t.csv", block_rows=9999))  # compiles
    tracemalloc.start()
    with ff.config_context(memory_limit=8_000_000):
        model.transform("t.csv", out="o.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8_000_000


def test_a_row_of_totals_is_not_taken_for_data():
    with pytest.raises(ValueError, match=r"line 5, column 'name': 'Total' seems to start a row of totals"):
        read(CLEAN + "Total,-1.5,\n")
    assert read(CLEAN + "Total,-1.5,\n", text="name")["name"][-1] == "Total"


def test_none_is_a_gap_only_among_numbers():
    assert read("a,b\nNone,None\nNone,1\n") == {"a": ["None", "None"], "b": [None, 1]}
