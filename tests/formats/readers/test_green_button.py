from itertools import count
from math import nan

import pytest
from numpy.testing import assert_allclose

from loadveil.errors import InputError
from loadveil.formats.reading import inspect, read

START_S = 1_704_096_000


def make_entry(content, **links):
    written = "".join(f'<link rel="{rel}" href="{href}"/>' for rel, href in links.items())
    return f"<entry>{written}<content>{content}</content></entry>"


def make_stream(name, values, point=1, length_s=900, **codes):
    codes = {"uom": 72, "flowDirection": 1, "accumulationBehaviour": 4} | codes
    kind = "".join(f"<e:{code}>{value}</e:{code}>" for code, value in codes.items())
    own = f"/UsagePoint/{point}/MeterReading/{name}"
    readings = "".join(
        f"<e:IntervalReading><e:timePeriod><e:duration>{length_s}</e:duration>"
        f"<e:start>{START_S + row * length_s}</e:start></e:timePeriod>"
        f"<e:value>{value}</e:value></e:IntervalReading>"
        for row, value in enumerate(values)
    )
    return (
        make_entry(f"<e:IntervalBlock>{readings}</e:IntervalBlock>", up=f"{own}/IntervalBlock")
        + make_entry("<e:MeterReading/>", self=own, related=f"/ReadingType/{name}")
        + make_entry(f"<e:ReadingType>{kind}</e:ReadingType>", self=f"/ReadingType/{name}")
    )


def make_feed(*entries):
    spaces = 'xmlns="http://www.w3.org/2005/Atom" xmlns:e="http://naesb.org/espi"'
    return f"<feed {spaces}>{''.join(entries)}</feed>"


def test_links_decide_what_each_block_holds(save_file):
    text = make_feed(
        make_stream("gas", [7, 7], uom=169, commodity=7),
        make_stream("net", [50, -50], flowDirection=4),
        make_stream("daily", [9000], length_s=86400),
        make_stream("demand", [999, 999], uom=38),
        make_stream("out", [0, 6], flowDirection=19, powerOfTenMultiplier=1),
        make_stream("in", [50000, 10000], powerOfTenMultiplier=-3),
        make_entry("<e:UsageSummary><e:value>123456</e:value></e:UsageSummary>"),
    )
    trace = read(save_file(text, "usage.xml"))
    assert (trace.grid.start_s, trace.step_s, trace.zone) == (START_S, 900, None)
    assert_allclose([trace.mains, trace.export], [[200, 40], [0, 240]])


@pytest.mark.parametrize(("shift_s", "zone"), [(3600, "America/Denver"), (0, "America/Phoenix")])
def test_feeds_offsets_give_zone(save_file, shift_s, zone):
    rules = f"<e:dstOffset>{shift_s}</e:dstOffset><e:tzOffset>-25200</e:tzOffset>"
    text = make_feed(
        make_stream("in", [1, 2]),
        make_entry(f"<e:LocalTimeParameters>{rules}</e:LocalTimeParameters>"),
    )
    assert read(save_file(text)).zone == zone


def test_two_meters_are_never_added(save_file):
    path = save_file(
        make_feed(make_stream("a", [1, 2], point=81), make_stream("b", [5, 6], point=82))
    )
    with pytest.raises(InputError, match="2 meters"):
        read(path)
    assert_allclose(read(path, meter="82").mains, [20, 24])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (make_feed(make_stream("in", [1, 2]))[:-9], "damaged"),
        (make_feed(make_stream("in", [1, "two"])), "not a number"),
        (make_feed(make_stream("gas", [1, 2], uom=169)), "no Green Button readings"),
        ("<html><body>Please sign in</body></html>", "no Green Button readings"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "entities"),
    ],
)
def test_errors(save_file, text, reason):
    with pytest.raises(InputError, match=reason):
        read(save_file(text))


IMPORT, EXPORT, NET = [50, 10, 0], [0, 5, 30], [50, 5, -30]
TOTAL = make_stream("total", IMPORT)
PERIODS = make_stream("peak", [50, 0, 0], tou=1) + make_stream("night", [0, 10, 0], tou=2)
PHASES = make_stream("a", [20, 4, 0], phase=128) + make_stream("b", [30, 6, 0], phase=64)
COUNTER = make_stream("dial", [900, 950, 960, 960], accumulationBehaviour=1)


@pytest.mark.parametrize(
    "streams",
    [
        PERIODS,
        PHASES,
        COUNTER,
        TOTAL + PERIODS,
        PERIODS + PHASES,
        PHASES + make_stream("all", IMPORT, phase=224),
        TOTAL + COUNTER,
        PERIODS + make_stream("daily", [60], length_s=86400),
        make_stream("mislabelled", IMPORT, accumulationBehaviour=1),
        make_stream("mean", [200, 40, 0], uom=38)
        + make_stream("maximum", [900, 800, 700], uom=38, dataQualifier=8),
    ],
    ids=count(),
)
def test_reading_type_tells_parts_from_totals_and_counters_from_intervals(save_file, streams):
    assert_allclose(read(save_file(make_feed(streams))).mains / 4, IMPORT)


@pytest.mark.parametrize(
    "streams", [TOTAL, PERIODS, make_stream("out", EXPORT, flowDirection=19)], ids=count()
)
def test_net_flow_gives_missing_direction(save_file, streams):
    trace = read(save_file(make_feed(streams, make_stream("net", NET, flowDirection=4))))
    assert_allclose([trace.mains / 4, trace.export / 4], [IMPORT, EXPORT])


def test_quality_codes_mark_gaps_and_estimates(save_file):
    text = make_feed(make_stream("in", [1, 2, 0, 4, 5]))
    for value, code in ((2, 8), (0, 10), (4, 12), (5, 17)):
        quality = f"<e:ReadingQuality><e:quality>{code}</e:quality></e:ReadingQuality>"
        text = text.replace(f"<e:value>{value}<", f"{quality}<e:value>{value}<")
    inspection = inspect(save_file(text))
    assert_allclose(inspection.trace.mains / 4, [1, 2, nan, nan, 5])
    assert "Readings that are the utility's estimates: 1." in inspection.notes
