import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfeat as ff
from fastfeat.preprocessing._calendar import PARTS


def by_pandas(times):
    dt = times.dt
    parts = [dt.year, dt.quarter, dt.month, dt.isocalendar().week, dt.day, dt.day_of_week + 1, dt.day_of_year]
    parts += [(dt.day_of_week > 4).where(times.notna()), dt.hour, dt.minute]
    parts += [(times - times.min()) / pd.Timedelta(days=1)]
    return np.column_stack([part.astype("Float64").to_numpy(float, na_value=np.nan) for part in parts])


def column(*values):
    return pd.DataFrame({"when": list(values)})


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "Asia/Kathmandu"])
@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("reach", [3e7, 2e9])
def test_parts_equal_pandas(random, zone, unit, reach):
    times = pd.Series(random.integers(-reach, reach, 3000).astype("M8[s]")).dt.as_unit(unit)
    times[::50] = pd.NaT
    frame = (times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times).to_frame("when")
    for source in (frame, pl.from_pandas(frame), dd.from_pandas(frame, 3)):
        assert_allclose(
            np.asarray(ff.DateFeatures(PARTS).fit_transform(source)), by_pandas(frame.when), atol=1e-9
        )


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %B %Y, %H.%M"],
)
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_text_equals_typed(random, spelling, dtype):
    times = pd.Series(random.integers(-2e7, 2e7, 200).astype("M8[m]")).mask(lambda t: t.index % 9 == 0)
    text = times.dt.strftime(spelling).astype(dtype).to_frame("when")
    assert_allclose(ff.DateFeatures(PARTS).fit_transform(ff.scan(text, block_rows=70)), by_pandas(times))


def test_offsets_give_local_parts_and_true_elapsed_time():
    text = column("2020-01-01T23:00+02:00", "2020-01-01T23:00-04:00", "NA")
    assert_array_equal(
        ff.DateFeatures(["hour", "elapsed"]).fit_transform(text), [[23, 0], [23, 0.25], [np.nan] * 2]
    )


@pytest.mark.parametrize(("zone", "elapsed"), [("Z", 0.25), ("", 0.25), ("+03:00", 0.125)])
def test_a_late_time_among_those_in_utc_keeps_its_own_clock(zone, elapsed):
    text = column(*["2020-01-01T12:00Z"] * 40, f"2020-01-01T18:00{zone}")
    assert ff.DateFeatures(["hour", "elapsed"]).fit_transform(text)[-2:].tolist() == [[12, 0], [18, elapsed]]


def test_objects_keep_their_own_zones():
    times = column(
        pd.Timestamp("2020-01-01 09:00", tz="Asia/Tokyo"), pd.Timestamp("2020-01-01", tz="UTC"), None
    )
    assert_array_equal(
        ff.DateFeatures(["hour", "elapsed"]).fit_transform(times), [[9, 0], [0, 0], [np.nan] * 2]
    )


def test_day_order_is_settled_once():
    friday, weekday = column("09/08/2019"), ff.DateFeatures(["day_of_week"])
    with pytest.raises(ValueError, match=r"column 'when', such as '09/08/2019'.*dayfirst=True"):
        weekday.fit(friday)
    assert ff.DateFeatures(["day_of_week"], dayfirst=True).fit_transform(friday) == 5
    weekday.fit(ff.scan(column("09/08/2019", "01/02/2019", "25/12/2019"), block_rows=1))
    assert (weekday.dayfirst_, weekday.transform(friday)) == ([True], 5)
    with pytest.raises(ValueError, match="day first, but column 'when', row 0 is '12/25/2019'"):
        weekday.transform(column("12/25/2019"))


def test_fitted_on_a_file_and_applied_to_text(shared):
    path = shared / "tables/bike-hour.csv"
    frame, features = (
        pd.read_csv(path),
        ff.DateFeatures(["day_of_week"]).fit(ff.scan(path, columns=["dteday"])),
    )
    assert_array_equal(features.transform(frame[["dteday"]]).ravel() % 7, frame.weekday)
    assert_array_equal(features.transform(frame[["dteday"]][:100]).ravel() % 7, frame.weekday[:100])
    features.fit(pd.to_datetime(frame.dteday, format="%m/%d/%y").to_frame())
    with pytest.raises(ValueError, match="day or the month first"):
        features.transform(frame[["dteday"]][:100])


def test_periods_come_from_the_calendar():
    hours = column(*pd.date_range("2020-02-29", periods=24, freq="h"))
    result = ff.DateFeatures([], cyclic=["hour", "day", "day_of_year"]).fit_transform(hours)
    angles = 2 * np.pi * np.column_stack(np.broadcast_arrays(np.arange(24) / 24, 28 / 29, 59 / 366))
    assert_allclose(result[:, 1::2] + 1j * result[:, ::2], np.exp(1j * angles))


def test_format_names_and_numbers():
    features = ff.DateFeatures(["year"], date_format="%Y%m%d").set_output(transform="pandas")
    result = features.fit_transform(column("19690809").assign(size=3))
    assert result.to_dict("list") == {"when_year": [1969], "size": [3]}
    assert features.transform(column(None).assign(size=3)).when_year.isna().all()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2020-01-01", "soon"], "column 'when', but it holds 'soon'"),
        (["13/01/2020", "01/13/2020"], "column 'when' have the day first and others"),
        ([None, None], "column 'when', but it holds no values"),
    ],
)
def test_errors_name_the_column(values, message):
    with pytest.raises(ValueError, match=message):
        ff.DateFeatures().fit(column(*values))


def test_distant_dates():
    times = pd.Series(np.array(["1066-10-14T09:30", "NaT", "1900-02-28", "9999-12-31"], "M8[s]"))
    assert_allclose(ff.DateFeatures(PARTS).fit_transform(times.to_frame("when")), by_pandas(times))


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "+05:30"])
def test_summer_time_goes_on_after_2037(zone):
    times = pd.Series(pd.to_datetime(["2020-07-01 10:00", "2050-01-01 10:00", "2050-07-01 10:00", None]))
    found = ff.DateFeatures(["hour", "minute"]).fit_transform(times.dt.tz_localize(zone).to_frame("when"))
    assert_array_equal(found, [[10, 0]] * 3 + [[np.nan] * 2])


@pytest.mark.parametrize("spelling", ["%Y%m%d", "%y/%m/%d"])
def test_a_format_that_reaches_no_text_warns(spelling, folder):
    column(*pd.to_datetime(["2019-08-09", "2020-02-21"]).strftime(spelling)).to_csv("days.csv", index=False)
    features = ff.DateFeatures(["year"], date_format=spelling)
    if "/" in spelling:
        assert features.fit_transform("days.csv").ravel().tolist() == [2019, 2020]
    else:  # the reader sees numbers
        with pytest.warns(UserWarning, match="date_format has no effect"):
            features.fit("days.csv")
    years = ff.DateFeatures(["year"]).fit_transform(ff.scan("days.csv", date_format=spelling))
    assert years.ravel().tolist() == [2019, 2020]


@pytest.mark.parametrize(
    "step", [ff.OneHotEncoder(handle_unknown="ignore"), ff.TableVectorizer({"when": "frequency"})]
)
def test_an_open_date_is_not_an_unknown_category(step):
    step.fit(column(*pd.to_datetime(["2011-01-02", "2011-01-25"])))
    assert step.transform(column("1/25/11")).sum() > 0
    with pytest.raises(ValueError, match="month first, but column 'when', row 1 is '1/2/11'"):
        step.transform(column("1/25/11", "1/2/11"))


def test_the_step_settles_the_dates_of_a_text_file(folder):
    (folder / "a.csv").write_text("day\n09/08/2019\n-\n")
    (folder / "b.csv").write_text("day\n08/25/2019\n")
    features = ff.DateFeatures(["day_of_week"], dayfirst=True)
    np.testing.assert_array_equal(features.fit_transform("a.csv"), [[5], [np.nan]])
    assert ff.DateFeatures(["month"]).fit("b.csv").transform("a.csv")[0, 0] == 9
    with pytest.raises(ValueError, match="dayfirst"):
        ff.DateFeatures().fit("a.csv")


def test_a_format_keeps_its_offsets():
    features = ff.DateFeatures(["hour", "elapsed"], date_format="%Y%m%d %H %z")
    assert features.fit_transform([["20190809 12 +0600"], ["20190809 12 +0000"]]).tolist() == [
        [12, 0],
        [12, 0.25],
    ]
