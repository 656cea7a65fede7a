"""`run --http-port`, as two replicas on a real broker."""

import orjson
from selenium.webdriver import Keys

from tests import broker as kafka
from tests.report.browser import CHROMEDRIVER, CHROMIUM, start_browser
from tests.report.reader import Reader
from tests.server.running import Client, free_port, records, wait_for
from tests.service.harness import Pipeline, Process, replayed
from tests.support import require


def messages(rows):
    return [(row["id"].encode(), orjson.dumps(row)) for row in rows]


def rename_on_the_page(url, folder, old, new):
    with start_browser() as browser:
        page = Reader(browser, folder, phone=False).open(f"{url}/#token=secret")
        page.click("tr.cluster", old)
        page.click(".details button", "Rename")
        page.press(new, Keys.ENTER)
        page.wait(lambda: page.texts("#message") == ["Sent. The change will show in a moment."])
        page.wait(lambda: page.chosen() == [new])
        assert page.errors() == []


def test_both_replicas_show_what_is_committed_and_pass_corrections_on(tmp_path):
    require(kafka.available(), "needs Java 17 and Maven")
    require(CHROMIUM and CHROMEDRIVER, "needs chromium and chromedriver on PATH")
    ports = free_port(), free_port()
    working, standby = (Client(f"http://127.0.0.1:{port}", "secret") for port in ports)
    with kafka.Broker() as broker:
        pipeline = Pipeline(broker)
        pipeline.send(messages(records(0, 30, text="card") + records(1, 30, text="parcel")))

        def replica(port):
            flags = pipeline.flags("--http-port", port, "--keep", "text", "--n-jobs", 2)
            return Process(flags, tmp_path, STREAM_CLUSTER_TOKEN="secret")

        with replica(ports[0]) as first:
            pipeline.wait_for_answers(60)
            assert working.labels() == replayed(pipeline.read())
            with replica(ports[1]) as second:
                wait_for(standby.is_well, 240)
                assert standby.send("GET", "/readyz").text == "standby\n"
                pipeline.send(messages(records(2, 30)))
                pipeline.wait_for_answers(90)
                wait_for(lambda: len(standby.labels()) == 90)
                assert standby.labels() == working.labels() == replayed(pipeline.read())

                cluster = standby.item("0-0-0")["cluster"]
                rename = {"op": "rename", "cluster": cluster, "name": "Cards"}
                wrong = standby.send("POST", "/api/corrections", json=rename | {"cluster": 999})
                assert wrong.status_code == 422
                assert standby.send("POST", "/api/corrections", json=rename).status_code == 202
                for client in (working, standby):
                    wait_for(lambda client=client: client.item("0-0-0")["name"] == "Cards")
                assert pipeline.read(pipeline.corrections) == [rename]
                rename_on_the_page(standby.url, tmp_path, "parcel", "Parcels")
                assert working.item("1-0-0")["name"] == "Parcels"
                refused = working.send("POST", "/api/items", json=records(3, 1))
                assert refused.status_code == 405 and "Kafka" in refused.text

                assert first.terminate() == 0
                pipeline.send(messages(records(3, 10)))
                pipeline.wait_for_answers(100)
                assert standby.labels() == replayed(pipeline.read())
                assert "Cards" in standby.send("GET", "/api/page").text
                assert "secret" not in first.log + second.log
