"""A time is the same moment in any type, zone or spelling."""

import datetime
import locale
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest
from dateutil import tz

from sklearn_exprbm import TabularRBM

DAYS = pd.Series(pd.date_range("2021-01-01", periods=90, freq="3D"))
SHORT = {"burn_in": 5, "random_state": 0}


def frame_of(times):
    return pd.DataFrame({"x": np.arange(len(times)), "t": times})


def quick(times):
    return TabularRBM(4, n_iter=2, random_state=0).fit(frame_of(times))


@pytest.mark.parametrize(
    "fitted",
    [DAYS.dt.strftime("%d/%m/%Y"), DAYS.dt.date, DAYS.dt.tz_localize("Asia/Tokyo")],
    ids=["text", "dates", "zone"],
)
def test_fills_are_the_same_days_in_the_form_of_the_frame_in_hand(fitted):
    rbm, is_known = quick(fitted), DAYS.index % 2 == 0
    own = rbm.impute(frame_of(fitted.where(is_known)))["t"]
    expected = pd.to_datetime(own, dayfirst=True).dt.tz_localize(None)
    times = DAYS.where(is_known)
    assert rbm.impute(frame_of(times))["t"].to_list() == expected.to_list()
    dates = [x.date() if x is not pd.NaT else None for x in times]
    for X in (frame_of(dates), pl.DataFrame({"x": range(90), "t": dates})):
        assert rbm.impute(X)["t"].to_list() == expected.dt.date.to_list()


@pytest.mark.parametrize(
    ("usual", "mark"),
    [
        (DAYS.dt.as_unit("us"), pd.Timestamp(datetime.datetime.max)),
        (DAYS.dt.as_unit("ns"), pd.Timestamp.min),
        (DAYS.dt.strftime("%F"), "0001-01-01"),
    ],
    ids=["max", "min", "text"],
)
def test_a_placeholder_is_drawn_as_it_is(usual, mark):
    times = usual.mask(DAYS.index % 2 == 0, mark)
    drawn = quick(times).sample(50, **SHORT)["t"]
    assert drawn.dtype == times.dtype
    assert 10 < (drawn == mark).sum() < 40
    assert drawn[drawn != mark].between(usual.min(), usual.max()).all()


@pytest.mark.parametrize("zone", [None, "dateutil/Europe/Berlin", "Etc/GMT-9"])
def test_draws_keep_to_the_range_and_the_zone(zone):
    times = pd.date_range("2021-10-30 21:00", periods=90, freq="20min", tz=zone)
    drawn = quick(times).sample(200, **SHORT)["t"]
    assert drawn.between(times[0], times[-1]).all()
    assert (drawn.dt.tz is None) == (zone is None)


@pytest.mark.parametrize("fitted", ["%FT%TZ", "%F %T.123456+00:00", None])
@pytest.mark.parametrize(
    "given",
    [np.datetime64("2021-06-01T03:00"), pd.Timestamp("2021-06-01 12:00+09:00")],
    ids=["numpy", "another zone"],
)
def test_a_given_time_is_that_moment(fitted, given):
    rbm = quick(DAYS.dt.strftime(fitted) if fitted else DAYS.dt.tz_localize("UTC"))
    drawn = rbm.sample(given={"t": given}, **SHORT)["t"][0]
    assert pd.Timestamp(drawn) == pd.Timestamp("2021-06-01 03:00Z")


def test_text_with_nanoseconds_is_read():
    times = DAYS + pd.Timedelta(123_456_789, "ns")
    one, other = (quick(x).components_ for x in (times.astype(str), times))
    np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("form", ["%d/%m/%y", "%y-%m-%d", "%d-%b-%y", "01/%m/%Y"])
def test_dates_that_can_be_read_in_two_ways_are_refused(form):
    days = pd.Series(pd.date_range("2001-01-01", periods=90, freq="40D"))
    with pytest.raises(ValueError, match=r"'t' holds dates .* read in two ways"):
        quick(days.dt.strftime(form))


def test_the_error_names_the_date_that_cannot_be_read():
    with pytest.raises(ValueError, match="Sept 2021' could not be read"):
        quick(DAYS.dt.strftime("%d %b %Y").str.replace("Sep", "Sept"))


def test_dates_held_as_integers_get_a_warning():
    with pytest.warns(
        UserWarning, match=r"'t' holds .*20210101, which look like dates"
    ):
        quick(DAYS.dt.strftime("%Y%m%d").astype(int))


# In the first of these, every field is 1, so one cell alone cannot tell them apart.
MOMENTS = pd.Series(pd.date_range("2001-01-01 01:01:01", periods=90, freq="43D"))
MOMENTS += pd.to_timedelta(np.arange(90) * 7 % 24, "h")
NAMED = ["%d-%b-%Y", "%b %d, %Y", "%Y-%b-%d", "%d%b%Y", "%A, %B %d, %Y", "%b %Y"]


def check_same_as_in_a_date_dtype(text, moments, form):
    """Samples of ``text`` are the samples of the ``moments``, in its spelling."""
    expected = quick(moments).sample(30, **SHORT)["t"]
    drawn = quick(text).sample(30, **SHORT)["t"]
    assert drawn.to_list() == expected.dt.strftime(form).to_list()


@pytest.mark.parametrize(
    "form",
    [
        *NAMED,
        *("%m/%Y", "%Y/%m", "%a, %d %b %Y %H:%M:%S GMT", "%d.%m.%Y %I:%M %p"),
        *("%a %b %d %H:%M:%S UTC %Y", "%I:%M %p %m/%d/%Y", "%Y-%m-%d UTC"),
        *("%H:%M %d-%m-%Y", "%I:%M %p %d-%m-%Y"),
    ],
)
def test_each_field_of_a_text_is_read_and_written_in_its_place(form):
    text = MOMENTS.dt.strftime(form)
    moments = pd.to_datetime(text, format=form)
    check_same_as_in_a_date_dtype(text, moments, form)


def test_a_narrow_space_may_stand_before_pm():
    form = "%m/%d/%Y, %I:%M:%S\N{NARROW NO-BREAK SPACE}%p"
    check_same_as_in_a_date_dtype(MOMENTS.dt.strftime(form), MOMENTS, form)


def test_an_offset_may_have_only_its_hours():
    """PostgreSQL writes such offsets, which here change with the season."""
    moments = MOMENTS.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    whole = moments.astype(str)
    short = whole.str.removesuffix(":00")
    assert set(short.str[-3:]) == {"-04", "-05"}
    drawn, expected = (quick(x).sample(30, **SHORT)["t"] for x in (short, whole))
    assert drawn.to_list() == expected.str.removesuffix(":00").to_list()


@pytest.mark.parametrize("form", NAMED[:3])
def test_a_named_month_is_told_from_a_day_that_never_changes(form):
    months = pd.Series(pd.date_range("2010-01-01", periods=90, freq="MS"))
    check_same_as_in_a_date_dtype(months.dt.strftime(form), months, form)


@pytest.fixture
def use_german(tmp_path, monkeypatch):
    """Return a function that makes the C library spell dates in German."""
    name = "de_DE.ISO-8859-1"  # This is far quicker to compile than UTF-8.
    if not shutil.which("localedef"):
        pytest.skip("needs localedef")
    command = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / name]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the sources of the locales")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_TIME)
    yield lambda: locale.setlocale(locale.LC_TIME, name)
    locale.setlocale(locale.LC_TIME, before)


def test_english_names_are_read_and_written_in_any_locale(use_german):
    text = MOMENTS.dt.strftime("%a, %d %B %Y %I:%M %p")
    expected = quick(text).sample(30, **SHORT)["t"]
    use_german()
    assert datetime.date(2021, 12, 1).strftime("%B") == "Dezember"
    assert quick(text).sample(30, **SHORT)["t"].to_list() == expected.to_list()


@pytest.mark.parametrize(
    "zone",
    [
        tz.tzutc(),
        tz.tzoffset("any", -19800),
        tz.gettz("America/Lima"),
        datetime.timezone(datetime.timedelta(hours=2), "Summer"),
    ],
    ids=["utc", "offset", "file", "named offset"],
)
def test_a_zone_comes_back_whatever_it_is_called(zone):
    times = DAYS.dt.tz_localize(zone)
    rbm = quick(times)
    drawn = rbm.sample(20, **SHORT)["t"]
    assert drawn.dtype == times.dtype
    assert (drawn.dt.hour == 0).all()
    filled = rbm.impute(frame_of(times.where(DAYS.index > 9)))["t"]
    assert filled.dtype == times.dtype
    assert filled.between(times.min(), times.max()).all()
    saved = pickle.loads(pickle.dumps(rbm)).sample(20, **SHORT)["t"]
    assert list(map(str, saved)) == list(map(str, drawn))
