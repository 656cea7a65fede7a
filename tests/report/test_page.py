"""The page in a real browser: what its offline and live forms share."""

import numpy as np
import pytest
from selenium.webdriver import Keys

from stream_cluster import Engine
from stream_cluster.base.results import Event
from stream_cluster.engine.spaces.census import Facts
from stream_cluster.report.live import LivePage
from stream_cluster.report.page import write_page
from stream_cluster.server.api.views import Views
from stream_cluster.state.spreadsheet import spreadsheet_safe
from tests.report import samples
from tests.report.reader import on_both_screens
from tests.report.samples import HOSTILE, contents_of, spread
from tests.server.running import served
from tests.support import blob

BY_SIZE = ["Deliveries", "Cards", "Basket", "Refunds", "app crashes", "In no cluster"]


in_both_forms = pytest.mark.parametrize("form", ["offline", "live"])


@pytest.fixture
def form():
    return "offline"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("live") / "state") as server:
        yield server


@pytest.fixture
def show(reader, form, request, tmp_path, monkeypatch):
    def offline(contents, title=None):
        write_page(contents, tmp_path / "report.html", text_field=None, title=title)
        return reader.open((tmp_path / "report.html").as_uri())

    def live(contents):
        """From the real routes, with these contents in place of the engine's."""
        page = LivePage(lambda: contents, lambda: contents)
        facts = Facts(sequence=contents.sequence, items=len(contents.ids))
        monkeypatch.setattr(Views, "page", lambda *_: (page, facts))
        return reader.open(request.getfixturevalue("server").url)

    yield live if form == "live" else offline
    reader.browser.get("about:blank")


@pytest.fixture
def page(show):
    return show(samples.week())


def on_the_map(page, cluster):
    """Its centre and radius in pixels."""
    return page.run(
        """const map = views.find((view) => view instanceof ClusterMap);
        const one = clusterOf(arguments[0]);
        return [map.projection()(one).x, map.projection()(one).y, one.radius * map.scale];""",
        cluster,
    )


@on_both_screens
@in_both_forms
def test_alerts_come_first_and_lead_to_their_cluster(page):
    assert page.texts("h2")[0] == "Alerts"
    assert page.is_on_screen("#alerts .name")
    assert page.texts("#alerts li") == [
        "New topic14 Nov, 19:49app crashes12 items, where none were expectedIt quit",
        "Spike9 Nov, 22:13lost card20 items, where about 3 would be usual",
    ]
    assert page.texts("tr.cluster .badge") == ["New topic"]  # The spike is long over.
    page.click("#alerts a", "lost card")
    assert page.chosen() == ["Cards"]
    assert page.is_on_screen("tr.open .name")


def test_an_alert_follows_its_items_through_a_merge(show):
    events = [
        Event(kind="spike", cluster=2, name="Late", time=samples.NOW),
        Event(kind="merged", cluster=1, others=(2,), time=samples.NOW),
    ]
    page = show(contents_of(spread(1, 9, 7, 0, "parcel"), events=events))
    page.click("#alerts a", "Late")
    assert page.texts("tr.open .name, tr.open .badge") == ["parcel", "Spike"]


@on_both_screens
@in_both_forms
def test_the_page_fits_the_screen_and_uses_its_readers_words(page):
    assert page.texts("#totals dd") == ["252", "5", "2"]
    assert page.names() == BY_SIZE
    page.click("tr.cluster", "In no cluster")
    assert page.run("return document.documentElement.scrollWidth <= screen.width")
    said = page.run("return document.body.innerText + location.hash").lower()
    ours = ("finch", "exemplar", "arrival", "-1", "centroid", "cosine", "null", "undefined", "nan")
    assert [word for word in ours if word in said] == []


@in_both_forms
def test_all_of_it_works_by_keyboard(page):
    page.tab_to("Trend")
    page.press(Keys.ENTER)
    page.tab_to("app crashes")
    page.press(Keys.TAB)
    assert page.focused() == "Deliveries"
    page.press(Keys.SPACE)
    assert (page.chosen(), page.focused()) == (["Deliveries"], "Deliveries")
    page.tab_to("Show more")
    page.press(Keys.ENTER)
    assert page.run("return document.activeElement.matches('.items li:nth-child(6)')")
    page.press(Keys.ESCAPE)
    assert (page.chosen(), page.focused()) == ([], "Deliveries")
    page.press(Keys.ARROW_UP, Keys.ENTER, Keys.ENTER)
    assert (page.chosen(), page.focused()) == ([], "app crashesNew topic")

    page.tab_to("Skip map")
    before = page.vivid_pixels("#map canvas")
    page.press(Keys.TAB, "+")
    assert page.vivid_pixels("#map canvas") != before
    page.tab_to("Money")
    page.press(Keys.ENTER)
    assert page.texts("#breadcrumb li") == ["Everything", "Shop", "Money"]
    assert "Money" in page.focused()
    page.tab_to("Merged 1")
    page.press(Keys.ENTER)
    assert (len(page.find("#events li")), page.focused()) == (1, "Merged 1")
    page.tab_to("parcel")
    page.press(Keys.ENTER)
    assert (page.chosen(), page.focused()) == (["Deliveries"], "parcel")
    page.tab_to("Show all")
    page.press(Keys.ENTER)
    assert (page.chosen(), page.focused()) == ([], page.texts("h2")[-1])


@in_both_forms
def test_the_address_holds_the_choice(page):
    page.click("tr.cluster", "Cards")
    link = page.browser.current_url
    page.click("tr.cluster", "Basket")
    page.browser.back()
    page.wait(lambda: page.chosen() == ["Cards"])
    page.search("parcel")
    page.browser.refresh()
    page.wait_until_drawn()
    assert page.names() == ["Deliveries"]
    assert page.find("#search")[0].get_property("value") == "parcel"
    page.browser.back()  # One step, however many letters were typed.
    page.wait(lambda: page.chosen() == ["Cards"])

    assert page.open(link).chosen() == ["Cards"]
    assert page.is_on_screen("tr.open .name")
    page.open(link.replace("cluster=2", "cluster=999"))
    assert page.texts(".details p") == ["Cluster 999 has ended. It has no items now."]


@in_both_forms
def test_the_csv_holds_a_clusters_items_and_no_formula(show):
    texts = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\uff1dA1", "-7", 'a "quote", é 猫', "plain"]
    ids = [f"\t={row}" for row in range(9)]
    rows = [*spread(1, 8, 7, 0, *texts), (-1, 2, "another")]
    page = show(contents_of(rows, names={1: "=evil()"}, ids=ids))
    page.click("tr.cluster", "evil")
    saved = page.download()
    assert [row["text"] for row in saved] == list(map(spreadsheet_safe, texts))
    assert saved[-1] == {
        "id": "'\t=7",
        "time": "2023-11-14T22:13:20.000Z",
        "text": "plain",
        "cluster": "1",
        "cluster_name": "'=evil()",
    }


@on_both_screens
@in_both_forms
def test_the_trend_ranks_by_new_items_and_shows_figure_and_period(page):
    page.click("[data-sort=trend]")
    assert page.names()[:3] == ["app crashes", "Deliveries", "Basket"]  # Not Refunds, split off.
    assert page.texts("td.trend")[:4] == ["+30was 0", "+10was 10", "+4was 8", "0was 10"]
    assert page.texts("#trend-period") == ["last 24 hours"]
    assert page.is_on_screen("#trend-period")
    assert page.is_on_screen("td.trend .new")


def test_without_times_the_trend_and_events_count_items(show):
    page = show(samples.week(timed=False))
    assert page.texts("#trend-period") == ["last 50 items"]
    assert page.texts("#events li > .note")[-1] == "after 6 items"


@in_both_forms
def test_events_and_ended_clusters_have_the_names_they_had_then(page):
    assert page.texts("#events .text")[2:] == [
        "Tracking merged into parcel",
        "voucher, coupon ended",
        "lost card spiked: 20 items, where about 3 would be usual",
        "voucher started with 6 items",
        "courier started with 5 items",
    ]
    page.click("#ended")
    assert page.names() == ["Tracking", "voucher, coupon"]
    page.search("coupons")
    assert page.texts("tr.cluster .quote") == ["Ended on 10 Nov, 22:13"]
    page.search("tracking")
    page.click("tr.cluster")
    page.click(".details a", "Deliveries")
    assert page.chosen() == ["Deliveries"]


@in_both_forms
def test_the_search_matches_words_whatever_the_quotes_or_plural(page):
    for query, names, marked in [
        ("pin", ["Cards"], "PIN"),
        ("didn\u2019t", ["Deliveries"], "didn\u2019t"),
        ("didn't", ["Deliveries"], "didn\u2019t"),
        ("didnt", ["Deliveries"], "didn\u2019t"),
        ('"lost card"', ["Cards"], "Lost card"),
        ("\u201clost cards\u201d", ["Cards"], "Lost card"),
        ("lost cards", ["Cards", "Basket"], "Lost"),
        ("CAFE battery?", ["Refunds"], "café"),
        ("crash", ["app crashes"], "crashes"),
        ("giraf", ["In no cluster"], "giraf"),
    ]:
        page.search(query)
        assert (page.names(), page.texts(".quote mark")[0]) == (names, marked), query
    for query, found in [
        ("t251", "Found 1 cluster and 1 item"),
        ("money", "Found 2 clusters and 0 items"),
        ("#3", "Found 1 cluster and 0 items"),
        ('"late my"', "Found 1 cluster and 35 items with these words, though not as a phrase"),
        ("hopping", "Nothing matches"),
    ]:
        page.search(query)
        assert page.texts("#found") == [found], query


@on_both_screens
@in_both_forms
def test_a_disc_or_its_label_chooses_the_cluster(page):
    everything = page.vivid_pixels("#map canvas")
    x, y, radius = on_the_map(page, 2)
    page.point_at("#map canvas", x, y + 0.9 * radius)
    page.wait(lambda: page.chosen() == ["Cards"])
    assert 0 < page.vivid_pixels("#map canvas") < 0.5 * everything
    assert "Cards" in page.texts("#timeline-note")[0]
    page.point_at("#map canvas", *on_the_map(page, 1)[:2])
    page.wait(lambda: page.chosen() == ["Deliveries"])


def test_pointing_at_the_map_names_the_cluster(page):
    page.point_at("#map canvas", *on_the_map(page, 3)[:2], click=False)
    assert (page.texts("#tooltip .name"), page.chosen()) == (["Basket"], [])


@on_both_screens
@in_both_forms
def test_show_all_is_in_view_after_choosing_from_the_events(page):
    page.click("#events a", "lost card")
    assert (len(page.find("#events li")), page.texts("#choice-name")) == (1, ["Cards"])
    assert page.is_on_screen("#show-all")
    page.click("#show-all")
    assert (len(page.find("#events li")), page.find("#choice")) == (7, [])
    assert page.vivid_pixels("#timeline canvas") > 5000


@on_both_screens
@in_both_forms
def test_the_themes_have_a_breadcrumb_and_lead_from_an_item_to_its_cluster(page):
    for step in ("Shop", "Money", "Cards"):
        page.click(".group", step)
    page.click(".column:last-child .group", "pin")
    assert page.texts("#breadcrumb li")[:4] == ["Everything", "Shop", "Money", "Cards"]
    assert page.texts(".column .text") == ["Lost card, and forgot the PIN"] * 30
    page.click(".column .items a")
    assert page.chosen() == ["Cards"]
    assert page.is_on_screen("tr.open .name")

    page.click("#breadcrumb button", "Money")
    assert page.texts(".column:last-child .line") == ["Cards", "Refunds"]
    page.click("#theme-actions a", "List its clusters")
    assert (page.names(), page.texts("#choice-name")) == (["Cards", "Refunds"], ["Money"])


@on_both_screens
@in_both_forms
def test_markup_stays_text_and_nothing_is_fetched(show, form):
    page = show(samples.hostile())
    assert page.names() == page.texts("tr.cluster .quote") == list(HOSTILE)
    assert page.texts("#alerts .name, #alerts q") == [HOSTILE[1]] * 2
    for query in ("<", ".*[", "onerror"):
        page.search(query)
        page.click("tr.cluster")
        assert query in page.texts(".details mark")
    assert page.run("return document.documentElement.scrollWidth <= screen.width")
    assert page.run("return window.hacked") is None
    scripts = {"offline": 2, "live": 1}[form]
    assert page.run("return document.querySelectorAll('script, img, svg').length") == scripts
    fetched = page.run("return performance.getEntriesByType('resource').map(({ name }) => name)")
    own = page.run("return `${location.origin}/api/`")
    assert [address for address in fetched if not address.startswith(own)] == []


def test_markup_in_a_reports_title_stays_text(show):
    page = show(samples.week(), title=HOSTILE[0])
    assert (page.browser.title, page.texts("h1")) == (HOSTILE[0], [HOSTILE[0]])


@on_both_screens
@in_both_forms
def test_hundreds_of_clusters_can_be_listed_zoomed_to_and_linked_to(show):
    page = show(samples.crowd())
    assert len(page.names()) == 60
    page.find(".opener")[0].send_keys(Keys.END)
    page.wait(lambda: len(page.names()) > 60)

    script = "return views.find((view) => view instanceof ClusterMap).labels.boxes"
    label = f"{script}.map(({{ x, y, subject }}) => [x, y, subject.cluster?.id ?? null])"
    x, y, cluster = page.run(label)[0]
    assert cluster is None  # An area's: it zooms in.
    page.point_at("#map canvas", x, y)
    x, y, cluster = page.wait(lambda: [one for one in page.run(label) if one[2] is not None])[-1]
    page.point_at("#map canvas", x, y)
    page.wait(lambda: page.browser.current_url.endswith(f"#cluster={cluster}"))

    page.open(page.browser.current_url.partition("#")[0] + "#cluster=225")
    assert "topic225x" in page.chosen()[0]
    assert page.is_on_screen("tr.open .name")


def test_an_engines_own_history_is_shown(show):
    engine = Engine(window=60, n_jobs=1)
    for seed, text in enumerate(("late parcel", "password reset", "app crash")):
        for draw in range(3):
            engine.ingest(blob(seed, 10, draw=draw), metadata=[text] * 10)
    engine.rename(int(engine.snapshot().labels[-1]), "Crashes")
    page = show(engine.snapshot().contents())
    assert sorted(page.names()) == ["Crashes", "password reset"]
    assert {"late parcel ended", "app crash was named “Crashes”"} <= {*page.texts("#events .text")}


@pytest.mark.parametrize(
    "X",
    [blob(1, 0), blob(1, 1), blob(1, 3), np.repeat(blob(1, 1), 20, axis=0), np.ones((9, 1))],
    ids=["empty", "one item", "no cluster", "copies", "one dimension"],
)
def test_the_smallest_windows_draw(show, X):
    engine = Engine(n_jobs=1)
    engine.ingest(X)
    page = show(engine.snapshot().contents())
    assert page.texts("#totals dd")[0] == str(len(X))
    if len(X):
        page.click("tr.cluster")
        assert page.texts(".details .text")
