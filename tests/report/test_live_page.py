"""The live page in a real browser, against the real server."""

import contextlib
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from stream_cluster.connectors.decoding import Layout
from stream_cluster.report import live
from stream_cluster.server.access import Grant
from tests.report.reader import on_both_screens
from tests.report.samples import HOSTILE, NOW
from tests.server.running import served
from tests.support import blob

TOPICS = ("late parcel", "password reset", "refund request", "app crash")
WRITER, VIEWER = "writer-0123456789abcdef", "viewer-0123456789abcdef"
LAYOUT = Layout(keep=("text",), time_field="time")
FIRST_ID = 2**62 + 1  # Past what a JavaScript number holds.


def topic_records(topic, size, text=None, **fields):
    return [
        {
            "id": FIRST_ID + 1000 * topic + row,
            "embedding": vector,
            "text": text or f"{TOPICS[topic]}, case{topic}x{row}",
            "time": NOW + 3600 * topic + 60 * row,
            **fields,
        }
        for row, vector in enumerate(blob(topic, size).tolist())
    ]


def add_topic(server, *arguments, **fields):
    server.post("/api/items", topic_records(*arguments, **fields))


def together(server, one, other):
    return server.item(one)["cluster"] == server.item(other)["cluster"]


@pytest.fixture
def start(reader, tmp_path):
    with contextlib.ExitStack() as stack:

        def start(layout=LAYOUT, **options):
            return stack.enter_context(served(tmp_path / "state", layout=layout, **options))

        yield start
        reader.browser.get("about:blank")  # Or the page would go on asking a server that is gone.


@pytest.fixture
def server(start):
    server = start()
    for topic, size in enumerate((40, 30, 20)):
        add_topic(server, topic, size)
    return server


@pytest.fixture
def page(reader, server):
    reader.open(server.url)
    assert reader.names() == list(TOPICS[:3])
    return reader


def confirm(page):
    page.click("dialog .primary")
    page.wait(lambda: not page.find("dialog"))


def test_it_updates_by_itself_and_keeps_the_readers_place(page, server):
    page.click("tr.cluster", "password")
    page.click(".details input")
    add_topic(server, 3, 50)
    page.wait(lambda: page.names()[0] == "app crash")
    assert (page.texts("#totals dd")[0], page.chosen()) == ("140", ["password reset"])
    assert page.run("return document.activeElement.checked")

    script = "return performance.getEntriesByType('resource').map((one) => one.%s)"
    page.wait(lambda: 304 in page.run(script % "responseStatus"))
    assert all(address.startswith(server.url) for address in page.run(script % "name"))


@on_both_screens
def test_all_but_the_map_stays_current_while_the_map_is_not_redrawn(page, server, monkeypatch):
    monkeypatch.setattr(live.LivePage, "_draw", lambda _: None)
    dots = page.vivid_pixels("#map canvas")
    add_topic(server, 3, 50)
    server.remove(FIRST_ID + 2019)
    page.wait(lambda: page.texts("tr.cluster .size") == ["50", "40", "30", "19"])
    assert page.texts("tr.cluster .name, tr.cluster .quote")[:2] == [
        "app crash",
        "app crash, case3x49",
    ]
    assert page.vivid_pixels("#map canvas") == dots
    page.search("case2x19")
    page.wait(lambda: page.texts("#found") == ["Nothing matches"])
    page.search("case3x7")
    page.click("tr.cluster", "app crash")
    assert page.texts("#map-note")[0].endswith("before this cluster started.")
    page.wait(lambda: "app crash, case3x49" in page.texts("[aria-label='Newest items'] .text"))

    page.click(".details button", "Merge")
    page.click(".options label", "late parcel")
    confirm(page)
    assert page.texts("tr.open .size")[0].startswith("90")
    assert len(page.download()) == 90


def test_an_open_page_loses_the_text_of_an_edited_or_removed_item(page, server, monkeypatch):
    monkeypatch.setattr(live.LivePage, "_draw", lambda _: None)
    page.search("case0x39")
    page.click("tr.cluster")
    server.post("/api/items", topic_records(0, 40, text="late parcel, redacted")[-1:])
    page.wait(lambda: page.texts("#found") == ["Nothing matches"])
    page.search("redacted")
    page.wait(lambda: page.texts("#found") == ["Found 1 cluster and 1 item"])
    if not page.chosen():
        page.click("tr.cluster")
    assert page.download()[-1]["text"] == "late parcel, redacted"
    server.remove(FIRST_ID + 39)
    page.wait(lambda: page.texts("#found") == ["Nothing matches"])
    assert page.errors() == []


def test_a_question_leaves_with_its_item(page, server):
    page.click("#question button", "Ask me")
    page.wait(lambda: page.find("#question blockquote"))
    server.remove(page.run("return updater.questions.pair[0].id"))
    page.wait(lambda: not page.find("#question blockquote"))


def test_a_search_that_was_cut_short_says_so(reader, server, monkeypatch):
    monkeypatch.setattr(live, "MOST_ITEMS", 15)
    monkeypatch.setattr(live, "MOST_LISTED", 10)
    page = reader.open(server.url)
    page.search("parcel")
    page.wait(lambda: "Older items may match too" in page.texts("#found")[0])
    page.click("tr.cluster")
    assert len(page.download()) == 40


def test_it_pauses_while_text_is_selected(page):
    page.run("getSelection().selectAllChildren(document.querySelector('.quote'))")
    page.wait(lambda: page.texts("#status") == ["Paused while text is selected"])


@on_both_screens
def test_renaming_by_keyboard_with_markup_in_the_name(page):
    page.tab_to("late parcel")
    page.press(Keys.ENTER)
    page.tab_to("Rename")
    page.press(Keys.ENTER, HOSTILE[1])
    assert page.is_on_screen("dialog .primary")
    page.press(Keys.ENTER)
    page.wait(lambda: page.focused() == "Rename")
    assert page.chosen() == [HOSTILE[1]]
    assert page.run("return [window.hacked, document.images.length]") == [None, 0]

    page.press(Keys.ENTER, "Not this", Keys.ESCAPE)
    page.wait(lambda: page.focused() == "Rename")
    assert page.chosen() == [HOSTILE[1]]
    page.press(Keys.ENTER, Keys.BACKSPACE, Keys.ENTER)
    page.wait(lambda: page.chosen() == ["late parcel"])


@on_both_screens
def test_merging_and_withdrawing_it(page, server):
    page.click("tr.cluster", "refund")
    page.click(".details button", "Merge")
    page.press("parc")
    assert page.texts(".options .line") == ["late parcel"]
    page.click(".options label")
    confirm(page)
    assert together(server, FIRST_ID, FIRST_ID + 2000)
    assert page.texts("tr.open .size") == ["60"]

    page.click("#taught button", "Withdraw")
    confirm(page)
    page.wait(lambda: page.texts("#taught li") == ["Nothing yet."])


def test_splitting_off_what_a_search_found(page, server):
    page.search("case0x1")
    page.click("tr.cluster")
    page.click(".details button", "Split off")
    assert page.texts("#message") == ["First tick the items in the lists below."]
    page.click(".details button", "Tick all")
    page.click(".details button", "Split off 1 item")
    confirm(page)
    assert not together(server, FIRST_ID + 1, FIRST_ID + 2)
    assert page.texts("#totals dd")[1] == "4"


def test_renaming_a_theme_and_splitting_off_a_part(reader, start):
    server, page = start(), reader
    for topic in range(12):  # Four families of three.
        X = blob(topic, 30, spread=0.1) + 1.5 * blob(100 + topic // 3, 1)
        records = zip(topic_records(topic, 30, f"topic{topic}x"), X.tolist(), strict=True)
        server.post("/api/items", [record | {"embedding": vector} for record, vector in records])
    page.open(server.url).click("#theme-actions button", "Rename")
    page.press("Money")
    confirm(page)
    assert page.texts("#breadcrumb li") == ["Everything", "Money"]

    before = int(page.texts("#totals dd")[1])
    while not page.find("#theme-actions button", "Split off"):
        page.click(".column:last-child .group")
    page.click("#theme-actions button", "Split off")
    confirm(page)
    assert int(page.texts("#totals dd")[1]) == before + 1


def test_teaching_a_category_and_withdrawing_it(page):
    page.click("tr.cluster", "password")
    page.click(".details button", "Teach")
    page.press("Log-in")
    confirm(page)
    assert "Log-in" in page.names()
    assert page.texts("#taught .text") == ["Log-in · 30 items"]
    page.click("#taught button", "Withdraw")
    confirm(page)
    page.wait(lambda: page.texts("#taught li") == ["Nothing yet."])


def test_answering_a_question_and_undoing_it(page, server):
    page.click("#question button", "Ask me")
    asked = page.wait(lambda: page.texts("#question blockquote .note"))
    ids = [int(facts.rpartition(" ")[2]) for facts in asked]
    before = together(server, *ids)
    assert page.focused() == "Yes"
    page.press(*[Keys.TAB] * before, Keys.ENTER)
    page.wait(lambda: page.find("#question button", "Undo"))
    assert together(server, *ids) != before
    assert page.texts("#question blockquote .note") != asked
    assert page.texts("#taught .text")[0].endswith(
        "not belong together" if before else "” belong together"
    )
    page.click("#question button", "Undo")
    page.wait(lambda: page.texts("#question blockquote .note") == asked)
    assert page.texts("#taught li") == ["Nothing yet."]


def test_answers_and_the_scale_that_they_teach_are_listed_in_words(reader, server, monkeypatch):
    monkeypatch.setattr(live, "MOST_ITEMS", 15)
    for row in range(16):
        answer = {"op": "answer", "a": FIRST_ID + row, "b": FIRST_ID + row + 1, "same": True}
        server.post("/api/corrections", answer)
    listed = reader.open(server.url).wait(lambda: reader.texts("#taught .text"))
    assert listed[0] == "How broad clusters should be, learnt from 16 answers"
    assert listed[1:] == [
        f"“late parcel, case0x{row}” and “late parcel, case0x{row + 1}” belong together"
        for row in range(16)
    ]


def test_a_refused_change_is_explained(page):
    page.click("tr.cluster")
    page.click(".details button", "Rename")
    page.browser.execute_cdp_cmd("Input.insertText", {"text": "long " * 1000})
    page.press(Keys.ENTER)
    assert "name" in page.wait(lambda: page.texts("dialog .problem")[0])
    assert all("api/corrections" in error for error in page.errors())


def test_a_sampled_page_still_finds_and_downloads_every_item(reader, server, monkeypatch):
    monkeypatch.setattr(live, "MOST_ITEMS", 15)
    page = reader.open(server.url)
    assert "a sample of 15 items" in page.texts("#map-note")[0]
    page.search("Parcels")
    page.wait(lambda: page.texts("#found") == ["Found 1 cluster and 40 items"])
    page.click("tr.cluster")
    page.wait(lambda: "late parcel, case0x39" in page.texts("[aria-label='Newest items'] .text"))
    assert [int(row["id"]) for row in page.download()] == list(range(FIRST_ID, FIRST_ID + 40))


@on_both_screens
def test_hundreds_of_clusters_stay_in_place_through_an_update(reader, start):
    server = start(engine={"method": "finch", "n_clusters": 220, "min_cluster_size": 1})
    topics = (topic_records(topic, 2, f"topic{topic}x") for topic in range(220))
    server.post("/api/items", [record for records in topics for record in records])
    page = reader.open(f"{server.url}/#cluster={server.item(FIRST_ID + 200_000)['cluster']}")
    assert (page.texts("#totals dd")[1], page.chosen()) == ("220", ["topic200x"])
    page.click(".details button", "Rename")
    page.press("Found it")
    confirm(page)
    assert page.chosen() == ["Found it"]
    assert page.is_on_screen("tr.open .name")


def test_tokens_and_spaces(reader, start):
    tokens = [(WRITER, Grant()), (VIEWER, Grant(may_write=False))]
    server, page = start(replace(LAYOUT, space_field="space"), tokens=tokens), reader
    add_topic(server, 0, 20, space="acme")
    add_topic(server, 1, 20, HOSTILE[0], space="b&c <i>")
    page.browser.get(server.url)
    page.wait(lambda: page.find("#sign-in"))
    page.press("wrong", Keys.ENTER)
    page.wait(lambda: page.texts("#sign-in .problem") == ["That token was not accepted."])
    assert all("401" in error for error in page.errors())
    page.press(VIEWER, Keys.ENTER)
    page.wait_until_drawn()
    page.click("tr.cluster", "late parcel")
    assert page.texts("#status") == ["Live, view only"]
    assert page.texts(".details .button, #questions-card") == ["Download CSV"]

    Select(page.find("#space")[0]).select_by_visible_text("b&c <i>")
    page.wait(lambda: page.texts("tr.cluster .quote") == [HOSTILE[0]])
    page.open(f"{page.browser.current_url}#token={WRITER}")
    assert WRITER not in page.browser.current_url
    page.click("tr.cluster")
    page.click(".details button", "Rename")
    page.press("Theirs")
    confirm(page)
    assert page.names() == ["Theirs"]
    assert page.open(f"{server.url}/?space=acme").names() == ["late parcel"]


def test_a_token_for_one_space_shows_and_changes_only_that(reader, start):
    tokens = [(WRITER, Grant()), (VIEWER, Grant(space="globex"))]
    server, page = start(replace(LAYOUT, space_field="space"), tokens=tokens), reader
    add_topic(server, 0, 20, space="acme")
    add_topic(server, 1, 20, space="globex")
    page.open(f"{server.url}/#token={VIEWER}")
    assert (page.names(), page.texts("#space")) == (["password reset"], ["globex"])
    page.click("tr.cluster")
    page.click(".details button", "Rename")
    page.press("Theirs")
    confirm(page)
    assert server.item(FIRST_ID + 1000, space="globex")["name"] == "Theirs"
    assert server.item(FIRST_ID, space="acme")["name"] is None

    page.browser.get(f"{server.url}/?space=acme")
    page.wait(lambda: "not for the space 'acme'" in page.texts("#status")[0])
    assert page.names() == []
    Select(page.find("#space")[0]).select_by_visible_text("globex")
    page.wait(lambda: page.names() == ["Theirs"])
    assert all("403" in error for error in page.errors())


def test_another_site_in_the_same_browser_reads_and_changes_nothing(reader, server, tmp_path):
    (tmp_path / "index.html").write_text("<link rel=icon href=data:,>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, args=(0.02,), daemon=True).start()
        reader.browser.get(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
    outcomes = reader.browser.execute_async_script(
        """const [api, done] = arguments;
        const post = { method: "POST", body: '{"op": "drop"}' };
        Promise.allSettled([
          fetch(`${api}/clusters`),
          fetch(`${api}/corrections`, { ...post, mode: "no-cors" }),
          fetch(`${api}/corrections`, { ...post, headers: { "Content-Type": "application/json" } }),
        ]).then((all) => done(all.map(({ status }) => status)));""",
        f"{server.url}/api",
    )
    assert outcomes == ["rejected"] * 3
    assert len(server.labels()) == 90
    assert all(server.url in error for error in reader.errors())


def test_it_says_when_the_service_is_out_of_reach_and_recovers(page):
    def block(*patterns):
        page.browser.execute_cdp_cmd("Network.enable", {})
        page.browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": patterns})

    block("*/api/*")
    try:
        page.wait(lambda: "cannot be reached" in page.texts("#status")[0])
        assert page.names() == list(TOPICS[:3])
    finally:
        block()
    page.wait(lambda: page.texts("#status") == ["Live"])
    assert all("api/page" in error for error in page.errors())
