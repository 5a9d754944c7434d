"""`mrclab plot`, of figures that are given."""

import math

import matplotlib
import pytest
from scipy import stats

from mrclab.studies.plot import drawing, spread
from tests.testbench.studies.stored.made import RELEASED, command, run_of, sweep_of

LINES = [
    *("a,20%,1,ok,10", "a,20%,2,ok,20", "a,5%,1,ok,1", "a,5%,2,ok,3", "a,40%,1,ok,30", "a,40%,2,failed,"),
    *("b,20%,1,ok,8", "b,20%,2,error,", "b,5%,1,ok,0", "b,5%,2,ok,0", "b,40%,1,missing,", "b,40%,2,missing,"),
]


@pytest.fixture
def sweep(tmp_path):
    return sweep_of(tmp_path, "variant,traffic.0.load", LINES)


@pytest.fixture
def plotted(monkeypatch):
    """Matplotlib's axes and the command's result, without the time that a file takes."""

    def plotted(*arguments):
        figures = []
        monkeypatch.setattr(
            drawing, "rendered", lambda chart, *_: figures.append(drawing.drawn(chart)) or b""
        )
        done = command("plot", *arguments)
        assert done.exit_code == 0, done.output
        return figures[0].axes[0], done

    return plotted


def curves(axes):
    lines = [each for each in axes.lines if each.get_linestyle() != "None"]
    return [[(round(x), None if math.isnan(y) else y) for x, y in each.get_xydata()] for each in lines]


def test_means_and_bars_stand_at_their_values_and_no_failure_vanishes(sweep, plotted):
    axes, done = plotted(sweep)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Load (%)", "Time (µs)")
    assert [each.get_text() for each in axes.figure.legends[0].texts] == ["a", "b"]
    assert curves(axes) == [[(5, 2), (20, 15), (40, None)], [(5, 0), (20, 8), (40, None)]]
    assert axes.collections[0].get_segments()[1][:, 1] == pytest.approx([15 - 50**0.5, 15 + 50**0.5])
    assert [each.xy[0] for each in axes.texts] == [40, 20, 40] and axes.get_xlim()[1] > 40
    for words in (
        "a at 40%: 1 of 2 runs failed",
        "b at 20%: 1 of 2 runs broke off",
        "b at 40%: 2 of 2 runs missing",
    ):
        assert words in axes.figure.get_supxlabel() and words in done.stderr


def test_a_log_axis_tells_of_a_zero_and_a_line_keeps_its_look(sweep, plotted):
    axes, done = plotted(sweep, "--log", "xy")
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert "b at 5%: 0 is off the log axis" in done.stderr
    looks = [(each.get_marker(), each.get_color()) for each in axes.lines if each.get_linestyle() != "None"]
    alone = plotted(sweep, "--where", "variant=b", "--errors", "none")[0].lines[0]
    assert looks[0] != looks[1] == (alone.get_marker(), alone.get_color())


@pytest.mark.parametrize("options", ["", "--log y", "-x variant --log y", "--where load=40%"])
def test_a_sweep_in_which_all_failed_is_drawn_as_that(tmp_path, plotted, options):
    sweep_of(tmp_path, "variant,load", [f"{v},{load},1,failed," for v in "ab" for load in ("5%", "40%")])
    axes, done = plotted(tmp_path, *options.split())
    axes.figure.draw_without_rendering()
    assert len(axes.texts) == done.stderr.count("run failed") >= 2


def test_words_give_bars(sweep, plotted):
    axes, _ = plotted(sweep, "-x", "variant", "--where", "load=0.2", "--errors", "range")
    assert [each.get_height() for each in axes.patches] == [15, 8]
    assert list(axes.collections[0].get_segments()[0][:, 1]) == [10, 20]


def test_distributions_count_what_failed(tmp_path, plotted):
    run_of(tmp_path / "bad", [(100, 3.0), (100, 1.0), (9000, 2.0), (9000, None)])
    run_of(tmp_path / "good", [(100, 1.0), (9000, 4.0)])
    axes, done = plotted(tmp_path, "--cdf", "slowdown")
    assert curves(axes) == [[(1, 0), (1, 0.25), (2, 0.5), (3, 0.75)], [(1, 0), (1, 0.5), (4, 1)]]
    assert "bad: run failed, 1 of 4 samples failed" in done.stderr
    assert curves(plotted(tmp_path, "--cdf", "time", "--tail")[0])[0][-1] == (30, 0.25)
    axes, done = plotted(tmp_path, "--by-size", "-y", "slowdown_mean")
    assert curves(axes) == [[(100, 2), (9000, None)], [(100, 1), (9000, 4)]]
    assert "bad at 9.0 kB: 1 of 2 samples failed" in done.stderr
    axes, _ = plotted(tmp_path, "-y", "slowdown_max", "--sizes", ":1kB")
    assert [each.get_height() for each in axes.patches] == [3, 1]


@pytest.mark.parametrize("freedom", [1, 2, 9, 200])
def test_students_t(freedom):
    assert spread.student_95(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-4)


@pytest.mark.parametrize(
    ("form", "has", "lacks"),
    [("pdf", b"/FontFile2", b"/Type3"), ("svg", b"<svg", b"<dc:date>"), ("png", b"\x89PNG", b"tIME")],
)
def test_the_same_data_give_the_same_bytes(tmp_path, monkeypatch, form, has, lacks):
    def made(epoch):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
        done = command("plot", RELEASED / "mixed", "--title", r"$\no$", "-o", tmp_path / f"plot.{form}")
        assert done.exit_code == 0, done.output
        return (tmp_path / f"plot.{form}").read_bytes()

    first = made("1")
    with matplotlib.rc_context({"axes.facecolor": "red"}):
        assert made("1000000") == first
    assert has in first and lacks not in first


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("-y tme", "no figure 'tme'; choose from a.time_us"),
        ("-x size", "no varied key 'size'"),
        ("-o plot.jpg", ".pdf, .svg or .png"),
        ("-x variant --log x", "no numbers on a scale"),
        ("--cdf time -y time_us", "--cdf takes none"),
        ("--by-size -y time_us", "such as slowdown_p99"),
        ("--sizes :1kB -y time_us", "choose flows"),
        ("--sizes 1kB", "write a range"),
        ("--log y --ylim 0:5", "above 0"),
        ("--xlim 5:1", "rising"),
        ("--inches 900x1", "from 1 to 20"),
        ("--cdf time", "There is no"),
    ],
)
def test_refusals(sweep, arguments, says):
    done = command("plot", sweep, *arguments.split())
    assert (done.exit_code, says in done.stderr, (sweep / "plots").exists()) == (2, True, False), done.stderr
